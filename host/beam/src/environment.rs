//! How a runner is to get a worker.

use std::str::FromStr;

use crate::coders::KNOWN;
use crate::proto::{self, ApiServiceDescriptor, DockerPayload, ExternalPayload, FunctionSpec, ProcessPayload};

pub(crate) const ELEMENT_METADATA: &str = "beam:protocol:element_metadata:v1";

/// One of Beam's kinds of environment.
#[derive(Clone, Debug)]
pub enum Environment {
    /// It asks the `dofn beam serve` at this address, as seen from where the runner needs the worker.
    External(String),
    /// It runs this program.
    Process(String),
    /// It runs this image.
    Docker(String),
}

impl FromStr for Environment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').filter(|(_, value)| !value.is_empty()) {
            Some(("external", address)) => Ok(Self::External(address.into())),
            Some(("process", program)) => Ok(Self::Process(program.into())),
            Some(("docker", image)) => Ok(Self::Docker(image.into())),
            _ => Err("expected external=HOST:PORT, process=PROGRAM or docker=IMAGE"),
        }
    }
}

impl Environment {
    pub(crate) fn to_proto(&self) -> proto::Environment {
        let spec = match self.clone() {
            Self::External(url) => {
                let endpoint = Some(ApiServiceDescriptor { url });
                FunctionSpec::new("beam:env:external:v1", &ExternalPayload { endpoint })
            }
            Self::Process(command) => FunctionSpec::new("beam:env:process:v1", &ProcessPayload { command }),
            Self::Docker(container_image) => {
                FunctionSpec::new("beam:env:docker:v1", &DockerPayload { container_image })
            }
        };
        let FunctionSpec { urn, payload } = spec.unwrap_or_default();
        let protocols = ["beam:protocol:multi_core_bundle_processing:v1", ELEMENT_METADATA].map(String::from);
        let capabilities = KNOWN.iter().map(|name| format!("beam:coder:{name}")).chain(protocols).collect();
        proto::Environment { urn, payload, capabilities }
    }
}
