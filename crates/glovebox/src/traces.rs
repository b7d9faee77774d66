//! OpenTelemetry traces, over OTLP and HTTP. The standard `OTEL_` variables configure them.

use std::env;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_http::{HeaderExtractor, HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;
use ureq::tls::{RootCerts, TlsConfig};

const ENDPOINTS: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends the last spans when dropped.
pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Returns `None` unless a collector is named.
    pub fn from_environment() -> anyhow::Result<Option<Self>> {
        let endpoint =
            ENDPOINTS.iter().find_map(|name| env::var(name).ok().filter(|url| !url.is_empty()));
        let Some(endpoint) = endpoint else { return Ok(None) };
        // The library would send to its default instead.
        url::Url::parse(&endpoint)
            .ok()
            .filter(url::Url::has_host)
            .context("the OTLP endpoint must be a URL, such as http://localhost:4318")?;
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let settings = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).tls_config(tls);
        let client = Blocking(glovebox_client::agent_for(&endpoint, settings));
        let exporter = SpanExporter::builder().with_http().with_http_client(client).build();
        let name = env::var("OTEL_SERVICE_NAME").unwrap_or("glovebox".into());
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(name).build())
            .with_batch_exporter(exporter.context("the OTEL_ variables")?);
        Ok(Some(Self(provider.build())))
    }

    /// Spans whose target is `step` are in traces alone, so the log's lines keep their request's id.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("glovebox"));
        let ours = Targets::new().with_targets([("glovebox", Level::INFO), ("step", Level::INFO)]);
        layer.with_location(false).with_threads(false).with_filter(ours)
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(Duration::from_secs(2));
    }
}

/// Names a request's span, and makes it a child of the caller's `traceparent`.
pub fn set_parent(span: &Span, method: &Method, route: &str, headers: &HeaderMap) {
    let _ = span.set_parent(TraceContextPropagator::new().extract(&HeaderExtractor(headers)));
    span.context().span().update_name(format!("{method} {route}"));
    span.set_attribute("http.request.method", method.to_string());
    span.set_attribute("http.route", route.to_owned());
}

/// The exporter has a thread of its own.
#[derive(Debug)]
struct Blocking(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Blocking {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}
