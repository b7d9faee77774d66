//! The owning task's side of a lifecycle, and the one pause loop of sessions and kernels.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::Error;
use glovebox_sandbox::Sandbox;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::handle::{Command, Handle, PauseRequest};
use super::state::{Change, State};
use super::workload::{Announcement, Workload};
use crate::admission::{Admission, Slots};
use crate::paused::{PausedRecord, PausedStore};
use crate::shutdown::Shutdown;

/// How long the server waits after it has failed to pause a sandbox by itself, and to resume one.
const PAUSE_RETRY: Duration = Duration::from_secs(300);
const RESUME_RETRY: Duration = Duration::from_secs(5);

/// The components that every lifecycle uses.
#[derive(Clone)]
pub struct LifecycleServices {
    /// Gives a sandbox that comes back from disk a slot.
    pub admission: Admission,
    /// Stores the records of sandboxes that go to disk.
    pub paused: PausedStore,
    /// Says when the server drains.
    pub shutdown: Shutdown,
}

/// What the task of a session or a kernel holds. Dropping it frees the slots, and then wakes whoever
/// waits for the task to finish.
pub struct Lifecycle<Instance, End, Job> {
    slots: Slots,
    commands: mpsc::Receiver<Command<Job>>,
    state: watch::Sender<State<Instance, End>>,
    end_request: Arc<SetOnce<End>>,
    services: LifecycleServices,
    id: String,
    tenant: String,
    /// Whether the sandbox is on disk and has a record there, so that the next server will find it.
    is_stored: bool,
}

/// Why [`Lifecycle::serve`] has returned.
pub enum Exit<JobExit> {
    /// Someone has asked for the end.
    EndRequested,
    /// The server is draining while the sandbox is on disk, where it stays.
    LeftOnDisk,
    /// A sandbox that was [`State::Detached`] runs again, with a new instance.
    Reattached,
    /// A job has asked to leave the loop.
    Job(JobExit),
}

/// The sandbox must end, so a pause or a resume has been given up.
struct Ending;

impl<Instance: Clone + Send + Sync, End: Clone, Job: Send> Lifecycle<Instance, End, Job> {
    /// Starts the life of a sandbox. Without an `instance`, an earlier server has paused it on disk.
    pub fn new(
        services: LifecycleServices,
        id: &str,
        tenant: &str,
        slots: Slots,
        instance: Option<Instance>,
        resumes_on_use: bool,
    ) -> (Self, Handle<Instance, End, Job>) {
        let is_stored = instance.is_none();
        let (state, state_receiver) =
            watch::channel(instance.map_or(State::Detached, State::Running));
        let (command_sender, commands) = mpsc::channel(1);
        let end_request = Arc::new(SetOnce::new());
        let handle = Handle {
            state: state_receiver,
            commands: command_sender,
            end_request: Arc::clone(&end_request),
            resumes_on_use,
        };
        let id = id.into();
        let tenant = tenant.into();
        (Self { slots, commands, state, end_request, services, id, tenant, is_stored }, handle)
    }

    /// Whether the next server would find the sandbox on disk.
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    /// Makes a new instance the one that runs.
    pub fn attach(&self, instance: Instance) {
        self.change(Change::Attach(instance));
    }

    /// Publishes the end, once the sandbox is reclaimed and the end is recorded.
    pub fn end(&self, end: End) {
        self.change(Change::End(end));
    }

    /// Carries out commands, beginning with `first_job`, and pauses the sandbox when it is idle.
    ///
    /// A request to end interrupts everything but the sandbox's own pause or resume, which cannot be
    /// left half done.
    pub async fn serve<W>(&mut self, workload: &W, first_job: Option<Job>) -> Exit<W::JobExit>
    where
        W: Workload<Instance = Instance, Job = Job>,
    {
        let mut first_command = first_job.map(Command::Job);
        let mut automatic_after = Instant::now();
        loop {
            let state = self.state.borrow().clone();
            let command = tokio::select! {
                biased;
                _ = self.end_request.wait() => return Exit::EndRequested,
                () = self.services.shutdown.draining.cancelled(), if self.is_stored => {
                    return Exit::LeftOnDisk;
                }
                Some(command) = async { first_command.take() } => command,
                Some(command) = self.commands.recv() => command,
                command = automatic_command(workload, &state, automatic_after) => command,
            };
            let was_detached = matches!(state, State::Detached);
            let (outcome, request, retry_delay) = match (command, state) {
                (Command::Job(job), State::Running(instance)) => {
                    match self.unless_ending(workload.run_job(&instance, job)).await {
                        Ok(Some(exit)) => return Exit::Job(exit),
                        Ok(None) | Err(Ending) => continue,
                    }
                }
                (Command::Job(_), _) => continue,
                (Command::Pause(request), State::Running(instance)) => {
                    (self.pause(workload, &instance, &request).await, request, PAUSE_RETRY)
                }
                (Command::Resume(request), State::Paused(_) | State::Detached) => {
                    (self.resume(workload, &request).await, request, RESUME_RETRY)
                }
                (Command::Pause(request) | Command::Resume(request), _) => {
                    let _ = request.reply.send(Ok(()));
                    continue;
                }
            };
            // Dropping the request tells whoever sent it that the sandbox is ending.
            let Ok(outcome) = outcome else { return Exit::EndRequested };
            match &outcome {
                Ok(()) => automatic_after = Instant::now(),
                Err(error) if request.by.is_none() => {
                    automatic_after = Instant::now() + retry_delay;
                    workload.report_failure(error, &request.request_id);
                }
                Err(_) => {}
            }
            let has_reattached = was_detached && outcome.is_ok();
            let _ = request.reply.send(outcome);
            if has_reattached {
                return Exit::Reattached;
            }
        }
    }

    /// Pauses the sandbox. The inner result is the answer to the request.
    async fn pause<W: Workload<Instance = Instance>>(
        &mut self,
        workload: &W,
        instance: &Instance,
        request: &PauseRequest,
    ) -> Result<Result<(), Error>, Ending> {
        let prepare = workload.prepare_pause(instance, request.by.is_none());
        let mut guard = match self.unless_ending(prepare).await? {
            Ok(Some(guard)) => guard,
            // The sandbox is in use again, so the automatic pause is called off.
            Ok(None) => return Ok(Ok(())),
            Err(error) => return Ok(Err(error)),
        };
        self.change(Change::Pause);
        match workload.pause(instance, &mut guard).await {
            Ok(Some(record)) => self.store(&record).await,
            Ok(None) => {}
            Err(error) => {
                workload.unpause(instance);
                self.change(Change::Resume);
                return Ok(Err(explain_pause_failure(error)));
            }
        }
        drop(guard);
        workload.announce(self.announcement(true, request)).await;
        Ok(Ok(()))
    }

    /// Resumes the sandbox. The inner result is the answer to the request.
    async fn resume<W: Workload<Instance = Instance>>(
        &mut self,
        workload: &W,
        request: &PauseRequest,
    ) -> Result<Result<(), Error>, Ending> {
        let slot = match self.unless_ending(self.services.admission.readmit(&self.slots)).await? {
            Ok(slot) => slot,
            Err(error) => return Ok(Err(error)),
        };
        if let Err(error) = self.resume_without_slot(workload.sandbox()).await {
            return Ok(Err(error));
        }
        self.slots.server = self.slots.server.take().or(slot);
        let known = self.state.borrow().instance();
        let (instance, change) = match known {
            Some(instance) => (instance, Change::Resume),
            None => {
                let instance = workload.reattach().await.map_err(|_| Ending)?;
                (instance.clone(), Change::Attach(instance))
            }
        };
        // The resume is recorded first, so that whoever gets an answer from the sandbox finds it running.
        workload.announce(self.announcement(false, request)).await;
        workload.unpause(&instance);
        self.change(change);
        Ok(Ok(()))
    }

    /// Resumes the sandbox without a slot and without a change of state. An ending session does this
    /// to save its profile.
    pub async fn resume_without_slot(&mut self, sandbox: &dyn Sandbox) -> Result<(), Error> {
        sandbox.resume().await.map_err(|error| Error::NotResumed(error.to_string()))?;
        self.remove_record().await;
        Ok(())
    }

    /// Destroys the sandbox, also if it is on disk.
    pub async fn destroy(&mut self, sandbox: &dyn Sandbox) {
        sandbox.destroy().await;
        self.remove_record().await;
    }

    /// If the record cannot be stored, this server can still resume the sandbox.
    async fn store(&mut self, record: &PausedRecord) {
        let saved = self.services.paused.save(&self.tenant, &self.id, record).await;
        if let Err(error) = &saved {
            tracing::error!(?error, id = self.id, "a paused machine will not outlast this server");
        }
        self.is_stored = saved.is_ok();
        self.slots.server = None;
    }

    async fn remove_record(&mut self) {
        if std::mem::take(&mut self.is_stored)
            && let Err(error) = self.services.paused.remove(&self.id).await
        {
            tracing::error!(
                ?error,
                id = self.id,
                "the record of a paused machine could not be deleted"
            );
        }
    }

    async fn unless_ending<T>(&self, work: impl Future<Output = T>) -> Result<T, Ending> {
        tokio::select! {
            biased;
            _ = self.end_request.wait() => Err(Ending),
            outcome = work => Ok(outcome),
        }
    }

    fn announcement<'a>(&self, is_paused: bool, request: &'a PauseRequest) -> Announcement<'a> {
        Announcement {
            is_paused,
            is_on_disk: self.is_stored,
            by: request.by.as_ref(),
            request_id: &request.request_id,
        }
    }

    fn change(&self, change: Change<Instance, End>) {
        self.state
            .send_if_modified(|state| state.after(change).map(|next| *state = next).is_some());
    }
}

/// Waits until the server should pause or resume the sandbox by itself.
async fn automatic_command<W: Workload, End>(
    workload: &W,
    state: &State<W::Instance, End>,
    not_before: Instant,
) -> Command<W::Job> {
    sleep_until(not_before).await;
    match state {
        State::Running(instance) => {
            workload.idle(instance).await;
            Command::Pause(PauseRequest::automatic())
        }
        State::Paused(instance) => {
            workload.needed(instance).await;
            Command::Resume(PauseRequest::automatic())
        }
        State::Detached | State::Ended(_) => pending().await,
    }
}

fn explain_pause_failure(error: glovebox_sandbox::Error) -> Error {
    match error {
        glovebox_sandbox::Error::OverDiskQuota(megabytes) => Error::OverPausedQuota(megabytes),
        glovebox_sandbox::Error::Io(error) if error.kind() == std::io::ErrorKind::StorageFull => {
            Error::DiskFull
        }
        error => Error::NotPaused(error.to_string()),
    }
}
