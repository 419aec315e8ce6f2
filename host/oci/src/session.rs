//! A client for one reference, with the user's Docker credentials for its registry.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError as NoCredential, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};

use crate::SCHEME;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest silence, also while the registry takes in a part of an upload.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const INSECURE: &str = "DOFN_INSECURE_REGISTRIES";

pub(crate) fn parse(text: &str) -> Result<Reference> {
    const FORM: &str = "a reference is oci://HOST/NAME, with :TAG or @sha256:DIGEST";
    let name = text.strip_prefix(SCHEME).context(FORM)?;
    // Docker would take a name without a host for one of its own hub's.
    let host = name.split_once('/').map(|(host, _)| host);
    ensure!(host.is_some_and(|host| host.contains(['.', ':']) || host == "localhost"), "it names no host; {FORM}");
    name.parse().map_err(|error| anyhow!("{error}; {FORM}"))
}

/// As with Docker, a registry on this machine need not have TLS.
fn may_lack_tls(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_listed = std::env::var(INSECURE).is_ok_and(|list| list.split(',').any(|listed| listed.trim() == registry));
    is_listed || host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A certificate that is not trusted is no reason to send a password in the clear.
fn lacks_tls(error: &anyhow::Error) -> bool {
    let is_connecting = matches!(error.downcast_ref(), Some(Error::RequestError(error)) if error.is_connect());
    is_connecting && !error.root_cause().to_string().contains("certificate")
}

fn credentials(registry: &str) -> Result<RegistryAuth> {
    let key = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(key) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        // Azure, which gives these, takes one as the password of this user.
        Ok(DockerCredential::IdentityToken(token)) => Ok(RegistryAuth::Basic(AZURE_USER.into(), token)),
        Err(NoCredential::NoCredentialConfigured | NoCredential::ConfigNotFound | NoCredential::ConfigReadError) => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(NoCredential::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(error) => bail!("cannot get Docker's credentials for {registry}: {error}"),
    }
}

const AZURE_USER: &str = "00000000-0000-0000-0000-000000000000";

/// The registry did not answer, or is failing. What it said earlier may still be used.
#[derive(Debug)]
pub(crate) struct Unreachable;

impl std::fmt::Display for Unreachable {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the registry cannot be reached")
    }
}

/// Runs `work` over TLS or, if there is none and need be none, without.
pub(crate) fn with_client<T>(
    reference: &Reference,
    work: impl AsyncFn(&Client, &RegistryAuth) -> Result<T>,
) -> Result<T> {
    dofn_telemetry::install_crypto();
    let (registry, runtime) =
        (reference.registry(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    // A helper often needs the network itself.
    let auth = credentials(registry).map_err(|error| error.context(Unreachable))?;
    let attempt = |protocol| {
        let (connect_timeout, read_timeout) = (Some(CONNECT_TIMEOUT), Some(READ_TIMEOUT));
        let client =
            Client::try_from(ClientConfig { protocol, connect_timeout, read_timeout, ..ClientConfig::default() })?;
        runtime.block_on(work(&client, &auth))
    };
    let result = match attempt(ClientProtocol::Https) {
        Err(error) if may_lack_tls(registry) && lacks_tls(&error) => attempt(ClientProtocol::Http),
        result => result,
    };
    runtime.shutdown_background();
    result.map_err(|error| explain(error, registry, &auth))
}

fn explain(error: anyhow::Error, registry: &str, auth: &RegistryAuth) -> anyhow::Error {
    let status = match error.downcast_ref() {
        Some(Error::RequestError(_)) => return error.context(Unreachable),
        Some(Error::ServerError { code, .. }) => *code,
        Some(Error::UnauthorizedError { .. } | Error::AuthenticationFailure(_)) => 401,
        Some(Error::RegistryError { envelope, .. }) => match envelope.errors.first().map(|first| &first.code) {
            Some(OciErrorCode::Toomanyrequests) => 429,
            Some(OciErrorCode::Unauthorized | OciErrorCode::Denied) => 401,
            _ => 400,
        },
        _ => return error,
    };
    match (status, auth) {
        (429 | 500.., _) => error.context(Unreachable),
        (401 | 403, RegistryAuth::Anonymous) => {
            error.context(format!("Docker's config has no credentials for it; run `docker login {registry}`"))
        }
        (401 | 403, _) => error.context(format!("it refused the credentials; run `docker login {registry}`")),
        _ => error,
    }
}
