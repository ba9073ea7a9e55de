//! A sandbox's own CA, whose key never leaves memory, and the roots that both the proxy and the commands trust.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection,
};

use crate::host::{Environment, is_answer};
use crate::settings::network::NetHost;
use crate::threads::lock;

const BUNDLE: &str = "/dev/.bellglass-ca.pem";
const JAVA_STORE: &str = "/dev/.bellglass-ca.jks";
/// The first that exists has the host's roots.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Most of these replace a program's roots.
#[rustfmt::skip]
const VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "YARN_HTTPS_CA_FILE_PATH", "DENO_CERT",
];
const MAX_BUNDLE_BYTES: u64 = 16 << 20;
const MAX_CACHED_HOSTS: usize = 64;

pub(super) struct Trust {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    roots: Vec<CertificateDer<'static>>,
    to_servers: OnceLock<Arc<ClientConfig>>,
    to_clients: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

pub(super) fn point_to_files(environment: &mut Environment) {
    environment.extend(VARIABLES.map(|name| (name.into(), BUNDLE.into())));
    let options = environment.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    options.push(format!(
        " -Djavax.net.ssl.trustStore={JAVA_STORE} -Djavax.net.ssl.trustStoreType=JKS"
    ));
}

fn roots(caller_env: &[(OsString, OsString)]) -> io::Result<Vec<CertificateDer<'static>>> {
    let named = caller_env
        .iter()
        .filter(|(name, _)| VARIABLES.iter().any(|known| name == known))
        .map(|(_, path)| Path::new(path));
    let system = SYSTEM_BUNDLES
        .iter()
        .map(Path::new)
        .find(|path| path.exists());
    let mut roots = Vec::new();
    for path in BTreeSet::from_iter(named.chain(system))
        .into_iter()
        .filter(|path| path.is_file())
    {
        let mut text = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_BUNDLE_BYTES).read_to_end(&mut text)) {
            Ok(_) => roots.extend(CertificateDer::pem_slice_iter(&text).flatten()),
            Err(cause)
                if cause
                    .raw_os_error()
                    .is_some_and(|number| is_answer(nix::Error::from_raw(number))) => {}
            Err(cause) => {
                return Err(io::Error::other(format!(
                    "cannot read {path:?}: {cause}; try again"
                )));
            }
        }
    }
    roots.sort_by(|left, right| left[..].cmp(right));
    roots.dedup();
    Ok(roots)
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange; the provider that has would not fit the binary"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn named(common_name: &str, names: Vec<String>) -> io::Result<(CertificateParams, KeyPair)> {
    let mut params = CertificateParams::new(names).map_err(io::Error::other)?;
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    // The default, P-384, takes over a millisecond of each launch.
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
    Ok((params, key))
}

impl Trust {
    pub(super) fn new(caller_env: &[(OsString, OsString)]) -> io::Result<Self> {
        let (mut params, key) = named(
            &format!("bellglass sandbox {}", std::process::id()),
            Vec::new(),
        )?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        // Python 3.13 wants this, and key identifiers.
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key).map_err(io::Error::other)?.into();
        Ok(Self {
            issuer: Issuer::new(params, key),
            certificate,
            roots: roots(caller_env)?,
            to_servers: OnceLock::new(),
            to_clients: Mutex::default(),
        })
    }

    /// The roots and the CA, as PEM and as a Java key store.
    pub(super) fn files(&self) -> Vec<(&'static str, Vec<u8>)> {
        let all = || [&self.certificate].into_iter().chain(&self.roots);
        let (mut pem, mut store) = (
            Vec::new(),
            [0xfeed_feed, 2, all().count() as u32]
                .map(u32::to_be_bytes)
                .concat(),
        );
        for (index, certificate) in all().enumerate() {
            pem.extend_from_slice(b"-----BEGIN CERTIFICATE-----\n");
            for line in BASE64_STANDARD.encode(certificate).as_bytes().chunks(64) {
                pem.extend_from_slice(line);
                pem.push(b'\n');
            }
            pem.extend_from_slice(b"-----END CERTIFICATE-----\n");
            // A trusted certificate's tag, then its alias, date, type and length.
            let (alias, length) = (
                format!("{index:08}"),
                (certificate.len() as u32).to_be_bytes(),
            );
            store.extend(
                [
                    &[0, 0, 0, 2, 0, 8],
                    alias.as_bytes(),
                    &[0; 8],
                    b"\0\x05X.509",
                    &length,
                    certificate,
                ]
                .concat(),
            );
        }
        // Java checks the closing digest only if it is given a password.
        store.extend([0; 20]);
        vec![(BUNDLE, pem), (JAVA_STORE, store)]
    }

    /// The proxy's ends towards the command and towards the server.
    pub(super) fn connections(&self, host: &NetHost) -> io::Result<(Connection, Connection)> {
        let name = host.to_string().replace(['[', ']'], "");
        let to_client = ServerConnection::new(self.config_as(&name)?).map_err(io::Error::other)?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let to_servers = self.to_servers.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.roots.iter().cloned());
            builder
                .with_root_certificates(roots)
                .with_no_client_auth()
                .into()
        });
        let to_server = ClientConnection::new(
            Arc::clone(to_servers),
            ServerName::try_from(name).map_err(io::Error::other)?,
        );
        Ok((
            to_client.into(),
            to_server.map_err(io::Error::other)?.into(),
        ))
    }

    fn config_as(&self, name: &str) -> io::Result<Arc<ServerConfig>> {
        let mut cached = lock(&self.to_clients);
        if let Some(config) = cached.get(name) {
            return Ok(Arc::clone(config));
        } else if cached.len() == MAX_CACHED_HOSTS {
            cached.clear();
        }
        let (mut params, key) = named("bellglass proxy", vec![name.into()])?;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![
            params
                .signed_by(&key, &self.issuer)
                .map_err(io::Error::other)?
                .into(),
        ];
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth();
        let mut config = builder
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::clone(
            cached.entry(name.into()).or_insert(config.into()),
        ))
    }
}
