//! Gives a simulation a second core for work that depends on nothing but its input.

use std::cell::OnceCell;
use std::sync::mpsc;

use crate::clock::{Clock, Mode};

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    /// `None` if no thread could be had. The helper ends with the thread that has started it.
    static HELPER: OnceCell<Option<mpsc::Sender<Job>>> = const { OnceCell::new() };
}

/// Runs `work`: in a simulation on another thread while the other tasks have one turn, and otherwise in place.
///
/// The result is taken after exactly that turn, so how long it takes changes nothing that a simulation does.
pub async fn beside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if !Clock::stepped().is_some_and(|clock| matches!(clock.mode, Mode::Simulated(_))) {
        return work();
    }

    let (done, result) = mpsc::sync_channel(1);
    hand_over(Box::new(move || drop(done.send(work()))));
    tokio::task::yield_now().await;
    result.recv().expect("the work has panicked")
}

fn hand_over(job: Job) {
    HELPER.with(|helper| match helper.get_or_init(start_helper) {
        Some(helper) => drop(helper.send(job)),
        None => job(),
    });
}

fn start_helper() -> Option<mpsc::Sender<Job>> {
    let (helper, jobs) = mpsc::channel::<Job>();
    let run = move || {
        // The maps that a job makes must have the same order each time.
        skiff_chance::seed(0);
        jobs.into_iter().for_each(|job| job());
    };

    let thread = std::thread::Builder::new().name("skiff-beside".into());
    thread.spawn(run).ok().map(|_| helper)
}
