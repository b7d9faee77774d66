//! What other tasks hold of a session or a kernel.

use std::sync::Arc;

use glovebox_api::{Error, RequestId};
use tokio::sync::{SetOnce, mpsc, oneshot, watch};

use super::state::State;
use crate::audit::AuditContext;

/// Lets other tasks see the state of a session or a kernel, and ask its task to change that.
pub struct Handle<Instance, End, Job> {
    pub(super) state: watch::Receiver<State<Instance, End>>,
    pub(super) commands: mpsc::Sender<Command<Job>>,
    /// A request to end does not go through the queue, so that it never waits behind a slow command.
    pub(super) end_request: Arc<SetOnce<End>>,
    /// Whether using a paused sandbox resumes it.
    pub(super) resumes_on_use: bool,
}

/// What the task is asked to do. It does one command at a time.
pub(super) enum Command<Job> {
    Pause(PauseRequest),
    Resume(PauseRequest),
    /// Work that must not overlap a pause or another job, such as a checkpoint or a rollback.
    Job(Job),
}

/// A request to pause or to resume.
pub(super) struct PauseRequest {
    /// Who has asked, or `None` if the server acts by itself.
    pub by: Option<AuditContext>,
    pub request_id: RequestId,
    pub reply: oneshot::Sender<Result<(), Error>>,
}

impl PauseRequest {
    /// A request that the task makes of itself, and that nobody waits for.
    pub fn automatic() -> Self {
        Self { by: None, request_id: RequestId::random(), reply: oneshot::channel().0 }
    }
}

/// Why a session or a kernel cannot be used.
pub enum Unavailable {
    /// The sandbox is paused, and using it does not resume it.
    Paused,
    /// The sandbox could not be resumed.
    NotResumed(Error),
    /// The sandbox has ended.
    Ended,
}

impl<Instance, End, Job> Clone for Handle<Instance, End, Job> {
    fn clone(&self) -> Self {
        Self {
            state: self.state.clone(),
            commands: self.commands.clone(),
            end_request: Arc::clone(&self.end_request),
            resumes_on_use: self.resumes_on_use,
        }
    }
}

impl<Instance: Clone, End: Clone, Job> Handle<Instance, End, Job> {
    /// The present state.
    pub fn state(&self) -> State<Instance, End> {
        self.state.borrow().clone()
    }

    /// Whether the sandbox is paused or on disk.
    pub fn is_paused(&self) -> bool {
        matches!(*self.state.borrow(), State::Paused(_) | State::Detached)
    }

    /// The running instance. A paused sandbox is resumed first, if it is one that resumes on use.
    pub async fn running(&self) -> Result<Instance, Unavailable> {
        loop {
            match self.state() {
                State::Ended(_) => return Err(Unavailable::Ended),
                _ if self.commands.is_closed() => return Err(Unavailable::Ended),
                State::Running(instance) => return Ok(instance),
                State::Paused(_) | State::Detached if !self.resumes_on_use => {
                    return Err(Unavailable::Paused);
                }
                State::Paused(_) | State::Detached => {
                    let resumed = self.ask(Command::Resume, None, RequestId::random()).await;
                    resumed.map_err(Unavailable::NotResumed)?;
                }
            }
        }
    }

    /// Waits until the sandbox is not paused, without resuming it.
    pub async fn wait_while_paused(&self) {
        let is_paused = |state: &State<_, _>| matches!(state, State::Paused(_) | State::Detached);
        let _ = self.state.clone().wait_for(|state| !is_paused(state)).await;
    }

    /// Waits until the sandbox is not running.
    pub async fn wait_while_running(&self) {
        let _ = self.state.clone().wait_for(|state| !matches!(state, State::Running(_))).await;
    }

    /// Pauses or resumes the sandbox. This also succeeds if the sandbox ends first, which the caller
    /// then finds in the state.
    pub async fn set_paused(
        &self,
        is_paused: bool,
        by: AuditContext,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let command = if is_paused { Command::Pause } else { Command::Resume };
        self.ask(command, Some(by), request_id).await
    }

    /// Queues a job. The task drops the job if the sandbox is not running when its turn comes, or if it
    /// ends during the job.
    pub async fn submit(&self, job: Job) {
        let _ = self.commands.send(Command::Job(job)).await;
    }

    /// Asks the task to end the sandbox, without waiting. The first reason given is the one that counts.
    pub fn request_end(&self, end: End) {
        let _ = self.end_request.set(end);
    }

    /// Why the sandbox is ending, if anyone has asked for that.
    pub fn requested_end(&self) -> Option<&End> {
        self.end_request.get()
    }

    /// Waits until someone has asked for the end.
    pub async fn end_requested(&self) -> &End {
        self.end_request.wait().await
    }

    /// Waits until the task has finished, however that happens.
    pub async fn finished(&self) {
        let _ = self.state.clone().wait_for(|_| false).await;
    }

    async fn ask(
        &self,
        command: fn(PauseRequest) -> Command<Job>,
        by: Option<AuditContext>,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(command(PauseRequest { by, request_id, reply })).await;
        match answer.await {
            Ok(outcome) => outcome,
            // The task drops a request only when it is ending.
            Err(_) => {
                self.finished().await;
                Ok(())
            }
        }
    }
}
