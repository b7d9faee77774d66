//! Evaluates the scopes of one sandbox together.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Match;
use super::body::Body;
use super::definition::Scope;
use super::method::Method;
use super::reading::Reading;
use super::request::Request;
use super::rule::{Action, ScopeRule};
use crate::network::{Denial, Destination, Pattern, Rule};

/// The most scopes of one sandbox. Every request is compared with each of them.
const MAX_LAYERS: usize = 32;

/// The scopes of one sandbox, oldest first. A request must pass all of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Scopes(Vec<Layer>);

/// One scope of a sandbox, and its state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = AppliedScope)]
pub struct Layer {
    /// The scope as it was given.
    pub scope: Scope,
    /// Whether a request has gone to one of the scope's `private` hosts.
    pub has_private_data: bool,
}

/// What the name of a host is enough to decide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every request to the host is allowed, so its connections need not be read.
    Open,
    /// Each request must be evaluated.
    PerRequest,
    /// Every request to the host is denied.
    Closed(Denial),
}

/// What a sandbox's scopes say about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The request's body must be read first.
    NeedsBody,
    /// The request has been decided.
    Decided {
        /// This is what must be done.
        enforced: Decision,
        /// This is what the scopes that only watch would have done.
        watched: Decision,
    },
}

/// What to do with a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The request may be sent.
    Allow,
    /// The request needs approval, for this reason.
    Ask(Denial),
    /// The request is refused.
    Deny(Denial),
}

impl Decision {
    /// Returns the decision without its reason.
    pub fn action(&self) -> Action {
        match self {
            Self::Allow => Action::Allow,
            Self::Ask(_) => Action::Ask,
            Self::Deny(_) => Action::Deny,
        }
    }

    /// Returns the stricter decision, or this one if they are equally strict.
    pub fn stricter(self, other: Self) -> Self {
        if other.action() > self.action() { other } else { self }
    }
}

impl Reach {
    /// Returns the stricter of the two.
    pub fn stricter(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Closed(_), _) | (_, Self::Open) => self,
            _ => other,
        }
    }
}

impl Scopes {
    /// Returns the scopes, oldest first.
    pub fn layers(&self) -> &[Layer] {
        &self.0
    }

    /// Returns whether there is no scope.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a scope, unless it is there already.
    pub fn narrow(&mut self, layer: Layer) -> Result<(), String> {
        if let Some(same) = self.0.iter_mut().find(|known| known.scope == layer.scope) {
            same.has_private_data |= layer.has_private_data;
        } else if self.0.len() < MAX_LAYERS {
            self.0.push(layer);
        } else {
            return Err(format!("a sandbox can have at most {MAX_LAYERS} scopes"));
        }
        Ok(())
    }

    /// Returns whether these scopes may deny a request to `to` that the `earlier` ones allowed.
    pub fn is_stricter_than(&self, earlier: &Self, to: &Destination) -> bool {
        let tightens = |(index, layer): (usize, &Layer)| match earlier.0.get(index) {
            _ if layer.scope.watch_only => false,
            Some(before) => layer.must_keep_data_from(to) && !before.must_keep_data_from(to),
            None => layer.reach(to) != Reach::Open,
        };
        self.0.iter().enumerate().any(tightens)
    }

    /// Notes that a request is about to go to `to`. Returns whether that closes other hosts.
    pub fn note_request(&mut self, to: &Destination) -> bool {
        let mut has_changed = false;
        for layer in self.0.iter_mut().filter(|layer| layer.is_private(to)) {
            has_changed |= !std::mem::replace(&mut layer.has_private_data, true);
        }
        has_changed
    }

    /// Returns whether clients may connect over CDP.
    pub fn permit_cdp(&self) -> bool {
        self.0.iter().all(|layer| layer.scope.cdp) && self.permit_evaluate()
    }

    /// Returns whether the agent may run scripts in pages.
    pub fn permit_evaluate(&self) -> bool {
        self.0.iter().all(|layer| layer.scope.evaluate)
    }

    /// Returns the hosts that any of the scopes seals.
    pub fn sealed(&self) -> Vec<Pattern> {
        let mut hosts = Vec::new();
        for host in self.0.iter().flat_map(|layer| &layer.scope.sealed) {
            if !hosts.contains(host) {
                hosts.push(host.clone());
            }
        }
        hosts
    }

    /// Returns what the enforced scopes make of a connection to `to`.
    pub fn reach(&self, to: &Destination) -> Reach {
        let enforced = self.0.iter().filter(|layer| !layer.scope.watch_only);
        enforced.map(|layer| layer.reach(to)).fold(Reach::Open, Reach::stricter)
    }

    /// Returns whether a scope that only watches needs to see the requests to `to`.
    pub fn is_watched(&self, to: &Destination) -> bool {
        // A scope without rules watches every request, so that rules can be suggested. One with private
        // hosts does too, because it closes no connection once they have had a request.
        let needs_requests = |layer: &Layer| {
            layer.scope.rules.is_none()
                || !layer.scope.private.is_empty()
                || layer.reach(to) != Reach::Open
        };
        self.0.iter().any(|layer| layer.scope.watch_only && needs_requests(layer))
    }

    /// Returns whether the proxy may have to open TLS for these scopes.
    pub fn may_intercept(&self) -> bool {
        let may_intercept = |Layer { scope, .. }: &Layer| {
            let needs_request =
                |rule: &ScopeRule| !rule.is_unconditional() || rule.then == Action::Ask;
            scope.rules.iter().flatten().any(needs_request)
                || !scope.private.is_empty()
                || !scope.sealed.is_empty()
                || scope.watch_only
        };
        self.0.iter().any(may_intercept)
    }

    /// Adds all of `other`, in the state that it has.
    pub fn extend(&mut self, other: &Self) -> Result<(), String> {
        other.0.iter().try_for_each(|layer| self.narrow(layer.clone()))
    }

    /// Returns only the limits on private data.
    fn privacy(&self) -> Self {
        let enforced = self.0.iter().filter(|layer| !layer.scope.watch_only);
        let privacy = |layer: &Layer| Layer {
            scope: Scope { private: layer.scope.private.clone(), ..Scope::default() },
            has_private_data: layer.has_private_data,
        };
        Self(enforced.filter(|layer| !layer.scope.private.is_empty()).map(privacy).collect())
    }

    /// Takes on the limits on private data of `other`, with which the sandbox shares files or memory.
    pub fn share_privacy(&mut self, other: &Self) -> Result<(), String> {
        for shared in other.privacy().0 {
            let is_same = |own: &&mut Layer| {
                !own.scope.watch_only && own.scope.private == shared.scope.private
            };
            match self.0.iter_mut().find(is_same) {
                Some(own) => own.has_private_data |= shared.has_private_data,
                None => self.narrow(shared)?,
            }
        }
        Ok(())
    }

    /// Returns the scopes whose private hosts have had a request.
    pub fn with_private_data(&self) -> Self {
        Self(self.0.iter().filter(|layer| layer.has_private_data).cloned().collect())
    }

    /// Assumes that every private host has had a request, for a sandbox whose history is not known.
    pub fn assume_private_data(&mut self) {
        self.assume_private_data_unless_in(&Self::default());
    }

    /// Assumes that every private host has had a request, except for the scopes in `known`, which have
    /// seen all of the sandbox's history.
    pub fn assume_private_data_unless_in(&mut self, known: &Self) {
        for layer in &mut self.0 {
            let same = known.0.iter().find(|other| other.scope.private == layer.scope.private);
            layer.has_private_data |=
                same.map_or(!layer.scope.private.is_empty(), |same| same.has_private_data);
        }
    }

    /// Decides about a request. `body` is `None` until a verdict has asked for it.
    pub fn evaluate(&self, request: Request, body: Option<&Body>) -> Verdict {
        let mut enforced = Decision::Allow;
        let mut watched = Decision::Allow;
        let mut needs_body = false;
        let reading = Reading::new(request, body);
        let methods = reading.methods();
        for layer in &self.0 {
            let decision = layer.decide(&reading, &methods);
            let is_ambiguous =
                matches!(&decision, Decision::Deny(why) if why.rule == Rule::ScopeAmbiguous);
            // A scope that is written from watched requests must know each method that they name.
            let is_watched_form = layer.scope.watch_only && reading.may_hide_method();
            if (is_ambiguous || is_watched_form) && reading.body.is_none() {
                needs_body = true;
            } else if layer.scope.watch_only {
                watched = watched.stricter(decision);
            } else {
                enforced = enforced.stricter(decision);
            }
        }
        match needs_body && enforced.action() != Action::Deny {
            true => Verdict::NeedsBody,
            false => Verdict::Decided { enforced, watched },
        }
    }
}

impl FromIterator<Layer> for Scopes {
    fn from_iter<I: IntoIterator<Item = Layer>>(layers: I) -> Self {
        Self(layers.into_iter().collect())
    }
}

impl Layer {
    /// Returns the state of a scope whose sandbox has sent nothing yet.
    pub fn new(scope: Scope) -> Self {
        Self { scope, has_private_data: false }
    }

    /// Returns whether `to` is one of the scope's `private` hosts.
    pub fn is_private(&self, to: &Destination) -> bool {
        self.scope.private.iter().any(|host| host.matches(to))
    }

    fn must_keep_data_from(&self, to: &Destination) -> bool {
        self.has_private_data && !self.is_private(to)
    }

    fn reach(&self, to: &Destination) -> Reach {
        let by_rules = self.scope.rules.as_ref().map_or(Reach::Open, |rules| reach_by(rules, to));
        // Only the request shows whether it is a navigation, which asks.
        let by_privacy = if self.must_keep_data_from(to) { Reach::PerRequest } else { Reach::Open };
        by_rules.stricter(by_privacy)
    }

    fn decide(&self, reading: &Reading, methods: &[Method]) -> Decision {
        let rules = self.scope.rules.as_ref();
        let by_rules = rules.map_or(Decision::Allow, |rules| decide_by(rules, reading, methods));
        let by_privacy = match self.must_keep_data_from(reading.request.to) {
            true if reading.request.is_navigation() => Decision::Ask(Rule::ScopePrivate.into()),
            true => Decision::Deny(Rule::ScopePrivate.into()),
            false => Decision::Allow,
        };
        by_privacy.stricter(by_rules)
    }
}

fn reach_by(rules: &[ScopeRule], to: &Destination) -> Reach {
    let mut possible = Vec::new();
    let mut last = None;
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.host.matches(to)) {
        possible.push(rule.then);
        if rule.is_unconditional() {
            last = Some(index);
            break;
        }
    }
    let only = |action| possible.iter().all(|other| *other == action);
    match decision_of(rules, last) {
        Decision::Allow if only(Action::Allow) => Reach::Open,
        Decision::Deny(why) if only(Action::Deny) => Reach::Closed(why),
        _ => Reach::PerRequest,
    }
}

/// Follows the rules for each reading of the request, and decides if all readings agree.
fn decide_by(rules: &[ScopeRule], reading: &Reading, methods: &[Method]) -> Decision {
    let mut own_decision = None;
    let mut actions = Vec::new();
    let mut doubt = None;
    // A body can be large, so it is searched once for each rule, and not again for each method.
    let mut field_matches = vec![None; rules.len()];
    for method in methods {
        let mut deciding = None;
        for (index, rule) in rules.iter().enumerate() {
            let mut outcome = rule.match_route(reading, method);
            if outcome != Match::No {
                let fields = field_matches[index].get_or_insert_with(|| rule.match_fields(reading));
                outcome = outcome.and(*fields);
            }
            match outcome {
                Match::No => {}
                Match::Maybe(why) => {
                    doubt.get_or_insert(why);
                    actions.push(rule.then);
                }
                Match::Yes => {
                    deciding = Some(index);
                    break;
                }
            }
        }
        let decision = decision_of(rules, deciding);
        actions.push(decision.action());
        own_decision.get_or_insert(decision);
    }
    let agreed = own_decision.filter(|own| actions.iter().all(|action| *action == own.action()));
    agreed.unwrap_or_else(|| {
        let about_method = match reading.body {
            Some(Body::Unreadable { why, .. }) if reading.may_hide_method() => why,
            _ => "a header, a field or its body gives it a second method",
        };
        Decision::Deny(Rule::ScopeAmbiguous.because(doubt.unwrap_or(about_method)))
    })
}

/// Returns the decision of the rule at `index`, or that for a request which matches none.
fn decision_of(rules: &[ScopeRule], index: Option<usize>) -> Decision {
    let Some(index) = index else { return Decision::Deny(Rule::ScopeNoMatch.into()) };
    let which = format_args!("rules[{index}]");
    match rules[index].then {
        Action::Allow => Decision::Allow,
        Action::Ask => Decision::Ask(Rule::ScopeAsk.because(which)),
        Action::Deny => Decision::Deny(Rule::ScopeDeny.because(which)),
    }
}
