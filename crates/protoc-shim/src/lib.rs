//! The three calls that the build scripts of etcd-client and the kubelet make, with protox in place of a system `protoc`.

use std::io;

use proc_macro2::TokenStream;

/// Starts a build.
pub fn configure() -> Builder {
    Builder { server: true }
}

/// Generates messages and gRPC stubs into `OUT_DIR`.
pub struct Builder {
    server: bool,
}

impl Builder {
    /// Whether server stubs are generated beside the clients.
    pub fn build_server(self, server: bool) -> Self {
        Self { server }
    }

    /// Compiles `files`, resolving their imports under `includes`.
    pub fn compile_protos(self, files: &[&str], includes: &[&str]) -> io::Result<()> {
        let descriptors = protox::compile(files, includes).map_err(io::Error::other)?;
        prost_build::Config::new()
            .service_generator(Box::new(self))
            .compile_fds(descriptors)
    }
}

impl prost_build::ServiceGenerator for Builder {
    fn generate(&mut self, service: prost_build::Service, out: &mut String) {
        let methods = service.methods.iter().cloned().map(Method).collect();
        let service = Service { service, methods };
        let generator = tonic_build::CodeGenBuilder::new();
        out.push_str(&generator.generate_client(&service, "super").to_string());
        if self.server {
            out.push_str(&generator.generate_server(&service, "super").to_string());
        }
    }
}

/// Keeps the Rust name (`Kv`) apart from the name on the wire (`KV`).
struct Service {
    service: prost_build::Service,
    methods: Vec<Method>,
}

impl tonic_build::Service for Service {
    type Comment = String;
    type Method = Method;

    fn name(&self) -> &str {
        &self.service.name
    }
    fn package(&self) -> &str {
        &self.service.package
    }
    fn identifier(&self) -> &str {
        &self.service.proto_name
    }
    fn methods(&self) -> &[Method] {
        &self.methods
    }
    fn comment(&self) -> &[String] {
        &[]
    }
}

struct Method(prost_build::Method);

impl tonic_build::Method for Method {
    type Comment = String;

    fn name(&self) -> &str {
        &self.0.name
    }
    fn identifier(&self) -> &str {
        &self.0.proto_name
    }
    fn codec_path(&self) -> &str {
        "tonic_prost::ProstCodec"
    }
    fn client_streaming(&self) -> bool {
        self.0.client_streaming
    }
    fn server_streaming(&self) -> bool {
        self.0.server_streaming
    }
    fn comment(&self) -> &[String] {
        &[]
    }
    fn request_response_name(&self, parent: &str, _well_known: bool) -> (TokenStream, TokenStream) {
        let path = |name: &str| {
            format!("{parent}::{name}")
                .parse()
                .expect("prost names are Rust paths")
        };
        (path(&self.0.input_type), path(&self.0.output_type))
    }
}
