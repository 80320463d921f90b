//! What the loop needs of whoever keeps the log.

use async_trait::async_trait;
use smolpaws_llm::Response;
use smolpaws_protocol::{ConfirmationPolicy, Event, Stats, StreamingDelta};

use crate::{Secrets, View};

/// Derives events from a view.
pub type MakeEvents<'a> = Box<dyn FnOnce(&View) -> Vec<Event> + 'a>;

/// A log that an agent runs on. Others may append messages to it at any time.
#[async_trait]
pub trait Conversation: Send + Sync {
    /// The model's view of the log as it is now.
    fn view(&self) -> View;

    /// Appends the events that `make` derives from the newest view, with none in between.
    fn append_with(&self, make: MakeEvents<'_>);

    /// Appends events, all or none.
    fn append(&self, events: Vec<Event>) {
        self.append_with(Box::new(|_| events));
    }

    /// Ends once all that was appended would survive a power cut.
    async fn sync(&self) {}

    /// What the user wants of the run. It is read again at each step.
    fn steering(&self) -> Steering;

    /// The secrets that tools may use.
    async fn secrets(&self) -> Secrets;

    /// Hears a reply as it is written.
    fn stream(&self, delta: StreamingDelta);

    /// Hears of each model call that was answered.
    fn count(&self, usage_id: &str, response: &Response);
}

/// What the user may change while a run is under way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steering {
    /// Stop before the next model call.
    pub pause: bool,
    /// Which actions wait for the user's word.
    pub confirmation: ConfirmationPolicy,
    /// Whether the model rates the risk of its calls. If not, every risk is unknown.
    pub rate_risk: bool,
}

/// Adds one model call to `stats`. A figure that it lacks shows in the coverage.
pub fn add_to_stats(stats: &mut Stats, usage_id: &str, response: &Response) {
    fn add<T: std::iter::Sum + Copy>(total: &mut Option<T>, more: Option<T>) {
        if more.is_some() {
            *total = Some(total.iter().copied().chain(more).sum());
        }
    }
    let metrics = stats.usage_to_metrics.entry(usage_id.to_owned()).or_default();
    let (total, used) = (&mut metrics.accumulated_token_usage, response.usage);
    add(&mut total.prompt_tokens, used.prompt_tokens);
    add(&mut total.completion_tokens, used.completion_tokens);
    add(&mut total.cache_read_tokens, used.cache_read_tokens);
    add(&mut total.cache_write_tokens, used.cache_write_tokens);
    add(&mut total.reasoning_tokens, used.reasoning_tokens);
    add(&mut metrics.accumulated_cost, response.cost);
    let both = used.prompt_tokens.zip(used.completion_tokens).map(|(read, written)| read + written);
    total.per_turn_token = both.or(total.per_turn_token);
    metrics.coverage.calls += 1;
    metrics.coverage.calls_with_usage += u64::from(both.is_some());
    metrics.coverage.calls_with_cost += u64::from(response.cost.is_some());
    metrics.model_name.clone_from(&response.model);
}
