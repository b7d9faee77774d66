//! The states of a session or a kernel, and the changes between them. There is no I/O here.

use glovebox_api::StateName;

/// The state of a session or a kernel. `Instance` is what others use while it runs, such as a browser.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State<Instance, End> {
    /// The sandbox runs.
    Running(Instance),
    /// The sandbox is frozen or written to disk. The instance, and every connection to it, stays.
    Paused(Instance),
    /// An earlier server has paused the sandbox on disk, and this one has not attached to it yet.
    Detached,
    /// The sandbox is gone, or has been left on disk for the next server.
    Ended(End),
}

/// A change of state.
#[derive(Clone, Debug)]
pub enum Change<Instance, End> {
    Pause,
    Resume,
    /// A new instance runs, after a rollback or after a resume from [`State::Detached`].
    Attach(Instance),
    End(End),
}

impl<Instance: Clone, End> State<Instance, End> {
    /// The state after `change`, or `None` if that change cannot happen in this state.
    pub(super) fn after(&self, change: Change<Instance, End>) -> Option<Self> {
        match (self, change) {
            (Self::Ended(_), _) => None,
            (_, Change::End(end)) => Some(Self::Ended(end)),
            (Self::Running(instance), Change::Pause) => Some(Self::Paused(instance.clone())),
            (Self::Paused(instance), Change::Resume) => Some(Self::Running(instance.clone())),
            (Self::Running(_) | Self::Detached, Change::Attach(new)) => Some(Self::Running(new)),
            (Self::Running(_) | Self::Detached, Change::Resume)
            | (Self::Paused(_) | Self::Detached, Change::Pause)
            | (Self::Paused(_), Change::Attach(_)) => None,
        }
    }

    /// The state as the API names it.
    pub fn name(&self) -> StateName {
        match self {
            Self::Running(_) => StateName::Running,
            Self::Paused(_) | Self::Detached => StateName::Paused,
            Self::Ended(_) => StateName::Ended,
        }
    }

    /// The instance, whether it runs or is paused.
    pub fn instance(&self) -> Option<Instance> {
        match self {
            Self::Running(instance) | Self::Paused(instance) => Some(instance.clone()),
            Self::Detached | Self::Ended(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn change() -> impl Strategy<Value = Change<u8, u8>> {
        prop_oneof![
            4 => Just(Change::Pause),
            4 => Just(Change::Resume),
            4 => any::<u8>().prop_map(Change::Attach),
            1 => any::<u8>().prop_map(Change::End),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_first_end_is_final_and_a_paused_instance_is_never_replaced(
            starts_detached: bool,
            changes in prop::collection::vec(change(), 0..30),
        ) {
            let mut state = if starts_detached { State::Detached } else { State::Running(0) };
            let mut first_end = None;
            for change in changes {
                if let Change::End(end) = change {
                    first_end.get_or_insert(end);
                }
                let next = state.after(change).unwrap_or(state.clone());
                match first_end {
                    Some(end) => prop_assert_eq!(&next, &State::Ended(end)),
                    None if matches!(state, State::Paused(_)) || matches!(next, State::Paused(_)) => {
                        prop_assert_eq!(next.instance(), state.instance());
                    }
                    None => prop_assert!(next != State::Detached || state == State::Detached),
                }
                state = next;
            }
        }
    }
}
