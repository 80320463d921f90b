//! Routes with their description. Few ever ask for that, and making it at the start would cost
//! megabytes and milliseconds, so it is made only on request.

use axum::Router;
use axum::routing::MethodRouter;
use utoipa::openapi::OpenApi;

use super::Api;

type Describe = Box<dyn Fn() -> OpenApi + Send + Sync>;

/// Part of the API.
#[derive(Default)]
pub struct Routes {
    pub(super) router: Router<Api>,
    pub(super) descriptions: Vec<Describe>,
}

/// The [`Routes`](crate::api::Routes) of handlers that have a `#[utoipa::path]`.
#[macro_export]
macro_rules! routes {
    ($($handler:ident),+ $(,)?) => {
        $crate::api::paste! {{
            #[derive(utoipa::OpenApi)]
            #[openapi(paths($($handler),+))]
            struct Described;

            $crate::api::Routes::described(<Described as utoipa::OpenApi>::openapi)
                $(.serve::<[<__path_ $handler>], _>($handler))+
        }}
    };
}

impl Routes {
    /// No route yet, only the description of some.
    pub fn described(describe: impl Fn() -> OpenApi + Send + Sync + 'static) -> Self {
        Self { router: Router::new(), descriptions: vec![Box::new(describe)] }
    }

    /// Serves `handler` where `Operation` says.
    pub fn serve<Operation: utoipa::Path, T: 'static>(
        self,
        handler: impl axum::handler::Handler<T, Api>,
    ) -> Self {
        use utoipa_axum::PathItemExt;
        let on = |router: MethodRouter<Api>, method: &utoipa::openapi::HttpMethod| {
            router.on(method.to_method_filter(), handler.clone())
        };
        self.route(&Operation::path(), Operation::methods().iter().fold(MethodRouter::new(), on))
    }

    /// Adds a route that has no description.
    #[must_use]
    pub fn route(self, path: &str, handlers: MethodRouter<Api>) -> Self {
        self.map(|router| router.route(path, handlers))
    }

    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.descriptions.extend(other.descriptions);
        self.router = self.router.merge(other.router);
        self
    }

    /// Changes the routes so far, as by a layer.
    #[must_use]
    pub fn map(self, change: impl FnOnce(Router<Api>) -> Router<Api>) -> Self {
        Self { router: change(self.router), ..self }
    }

    /// Puts them under `prefix`. `suffix` keeps their operation ids apart from another copy's.
    #[must_use]
    pub fn under(self, prefix: &'static str, suffix: &'static str) -> Self {
        let Self { router, descriptions } = self;
        let describe = move || {
            let mut own = whole(&descriptions);
            let operations = own
                .paths
                .paths
                .values_mut()
                .flat_map(|item| [&mut item.get, &mut item.post, &mut item.delete]);
            operations
                .flatten()
                .filter_map(|it| it.operation_id.as_mut())
                .for_each(|id| *id += suffix);
            OpenApi::default().nest(prefix, own)
        };
        Self::described(describe).map(|empty| empty.nest(prefix, router))
    }
}

pub(super) fn whole(descriptions: &[Describe]) -> OpenApi {
    descriptions.iter().fold(OpenApi::default(), |all, describe| all.merge_from(describe()))
}
