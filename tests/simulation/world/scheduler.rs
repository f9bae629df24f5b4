//! Runs futures one step at a time, on a clock that jumps to the next alarm. A step is the code between two waits.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    rc::Rc,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::future::LocalBoxFuture;

use super::Process;

pub(crate) struct Scheduler {
    elapsed: Cell<Duration>,
    serial: Cell<u64>,
    jobs: RefCell<BTreeMap<u64, Job>>,
    alarms: RefCell<BTreeMap<(Duration, u64), Waker>>,
    ready: (mpsc::Sender<u64>, mpsc::Receiver<u64>),
}

struct Job {
    process: Rc<Process>,
    work: LocalBoxFuture<'static, ()>,
    waker: Waker,
}

struct Bell {
    job: u64,
    ready: mpsc::Sender<u64>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.ready.send(self.job);
    }
}

impl Scheduler {
    pub(super) fn new() -> Self {
        let (elapsed, serial, jobs, alarms) = Default::default();
        Self { elapsed, serial, jobs, alarms, ready: mpsc::channel() }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    /// A number that no earlier call gave.
    pub(crate) fn serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    pub(super) fn spawn(&self, process: Rc<Process>, work: LocalBoxFuture<'static, ()>) {
        let job = self.serial();
        let waker = Waker::from(Arc::new(Bell { job, ready: self.ready.0.clone() }));
        waker.wake_by_ref();
        self.jobs.borrow_mut().insert(job, Job { process, work, waker });
    }

    pub(super) async fn sleep(&self, span: Duration) {
        let (until, mut is_set) = (self.elapsed() + span, false);
        poll_fn(|context| {
            if self.elapsed() >= until {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut is_set, true) {
                self.set_alarm(until, context.waker());
            }
            Poll::Pending
        })
        .await;
    }

    fn set_alarm(&self, at: Duration, waker: &Waker) {
        self.alarms.borrow_mut().insert((at, self.serial()), waker.clone());
    }

    /// Takes one step, and returns whose it was.
    pub(crate) fn step(&self) -> Rc<Process> {
        loop {
            let Ok(id) = self.ready.1.try_recv() else {
                let ((at, _), waker) = self.alarms.borrow_mut().pop_first().expect("the sweeper always has an alarm");
                self.elapsed.set(at);
                waker.wake();
                continue;
            };
            let Some(mut job) = self.jobs.borrow_mut().remove(&id) else { continue };
            let process = job.process.clone();
            let is_paused = process.paused_until.get() > self.elapsed();
            if is_paused {
                self.set_alarm(process.paused_until.get(), &job.waker);
            }
            if is_paused || job.work.as_mut().poll(&mut Context::from_waker(&job.waker)).is_pending() {
                self.jobs.borrow_mut().insert(id, job);
            }
            if !is_paused {
                return process;
            }
        }
    }

    /// Drops all that these processes were doing, as SIGKILL does.
    pub(crate) fn kill(&self, is_doomed: impl Fn(&Process) -> bool) {
        self.jobs.borrow_mut().retain(|_, job| !is_doomed(&job.process));
    }
}
