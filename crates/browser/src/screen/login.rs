//! Holds a tab's HTTP login challenge until the person answers it.

use serde_json::{Value, json};

use super::ScreenClient;
use super::model::{Credentials, LoginPrompt};

/// A request that the browser holds until it is told how to go on.
#[derive(Clone)]
pub struct HeldRequest {
    pub session: String,
    pub id: String,
    pub frame: String,
}

#[derive(Default)]
pub struct Login {
    open: Option<Challenge>,
    /// The challenge that was answered last. If its request is challenged again, the answer was wrong.
    answered: Option<Challenge>,
    /// This is set once a challenge has come, or has been asked for.
    has_begun: bool,
}

struct Challenge {
    request: HeldRequest,
    prompt: LoginPrompt,
}

impl Login {
    pub fn prompt(&self) -> Option<LoginPrompt> {
        self.open.as_ref().map(|challenge| challenge.prompt.clone())
    }

    /// Returns whether to load a refused page again, because its challenge came before anyone listened.
    pub fn should_reload(&mut self) -> bool {
        !std::mem::replace(&mut self.has_begun, true)
    }

    /// Opens a prompt. A further challenge is cancelled, so that it cannot take the place of the one
    /// whose password the person is typing.
    pub async fn challenge(&mut self, client: &ScreenClient, request: HeldRequest, origin: String) {
        self.has_begun = true;
        if self.open.is_some() {
            return respond(client, &request, cancellation()).await;
        }
        let refused = self.answered.take().filter(|earlier| earlier.request.id == request.id);
        let refusals = refused.map_or(0, |earlier| earlier.prompt.refusals.saturating_add(1));
        self.open = Some(Challenge { request, prompt: LoginPrompt { origin, refusals } });
    }

    /// Sends the person's login, if the prompt that they saw is still the open one.
    pub async fn answer(&mut self, client: &ScreenClient, credentials: &Credentials) {
        let Credentials { origin, username, password } = credentials;
        let Some(challenge) = self.open.take_if(|open| open.prompt.origin == *origin) else {
            return;
        };
        let response =
            json!({"response": "ProvideCredentials", "username": username, "password": password});
        respond(client, &challenge.request, response).await;
        self.answered = Some(challenge);
    }

    pub async fn cancel(&mut self, client: &ScreenClient) {
        if let Some(challenge) = self.open.take() {
            respond(client, &challenge.request, cancellation()).await;
        }
    }

    /// Closes the prompt if it is for `frame`, which has stopped loading or begun another request.
    pub fn abandon(&mut self, frame: &str) {
        self.open.take_if(|challenge| challenge.request.frame == frame);
    }
}

fn cancellation() -> Value {
    json!({"response": "CancelAuth"})
}

async fn respond(client: &ScreenClient, request: &HeldRequest, response: Value) {
    let params = json!({"requestId": request.id, "authChallengeResponse": response});
    client.notify(&request.session, "Fetch.continueWithAuth", params).await;
}
