use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let cli = smolpaws::Cli::parse();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(cli.run());
        // Runs under way are not wound down: they resume at the next start.
        std::mem::forget(runtime);
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
