//! Real tools, with no proxy setting of their own, fetch over HTTPS from a registry on loopback.

use std::io::{Read, Write};
use std::path::Path;
use std::thread;

use serde_json::json;

use super::servers::listen;
use crate::support::{Home, Run, Running, User, have, have_tools, text};

const HTTPS_SERVER: &str = "import http.server, ssl
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('../cert.pem', '../key.pem')
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()";

const MAKE_CERTIFICATE: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
    -subj /CN=registry.localhost -addext subjectAltName=DNS:registry.localhost -keyout ../key.pem -out ../cert.pem";

/// Serves `../site`, with a certificate that the tools in this home trust.
struct Registry {
    home: Home,
    port: String,
    _server: Running,
}

impl Registry {
    fn start(mut home: Home) -> Registry {
        home.outside(MAKE_CERTIFICATE).ok();
        let server = home
            .command("python3")
            .args(["-c", HTTPS_SERVER])
            .current_dir(home.mkdir("../site"))
            .start();
        let certificate = home.path("../cert.pem");
        for name in [
            "CURL_CA_BUNDLE",
            "GIT_SSL_CAINFO",
            "PIP_CERT",
            "npm_config_cafile",
            "CARGO_HTTP_CAINFO",
        ] {
            home = home.with_env(name, &certificate);
        }
        Registry {
            home,
            port: server.wait_for("\n").trim().to_owned(),
            _server: server,
        }
    }

    fn url(&self) -> String {
        format!("https://registry.localhost:{}", self.port)
    }

    /// Asserts that `script` is refused while the registry is not listed, and gives its output once it is.
    fn fetch(&self, flags: &[&str], script: &str) -> String {
        let (loopback, name) = (
            format!("localhost:{}", self.port),
            format!("registry.localhost:{}", self.port),
        );
        let flags = [&["--memory-mb", "0", "--allow-host", &loopback], flags].concat();
        let (unlisted, report) = self.home.reported(&flags, script);
        assert_eq!(report["denied_hosts"], json!([name]), "{unlisted:#?}");

        let (listed, report) = self
            .home
            .reported(&[&flags[..], &["--allow-host", &name]].concat(), script);
        assert_eq!(report["denied_hosts"], json!([]), "{listed:#?}");
        listed.ok().to_owned()
    }
}

/// The user who runs the tests: the only one who is sure to have a passwd entry and access to the toolchain.
fn own_home() -> Home {
    Home::of(if nix::unistd::geteuid().is_root() {
        User::Root
    } else {
        User::Ordinary
    })
}

#[test]
fn curl_and_git_fetch_over_https() {
    if !have_tools(&["python3", "openssl", "curl", "git"]) {
        return;
    }
    let registry = Registry::start(Home::new());
    registry.home.write("../site/page", "by curl");
    assert_eq!(
        registry.fetch(&[], &format!("curl -fsS {}/page", registry.url())),
        "by curl"
    );

    let publish = "cd ../site && git init -q && git add page && git -c user.name=t -c user.email=t@t commit -qm t \
        && git update-server-info";
    registry.home.outside(publish).ok();
    assert_eq!(
        registry.fetch(
            &[],
            &format!("git clone -q {}/.git copy && cat copy/page", registry.url())
        ),
        "by curl"
    );
}

#[test]
fn pip_installs_a_wheel() {
    if !have_tools(&["python3", "openssl"])
        || !have(Home::new().outside("python3 -m pip -V").code == 0, "pip")
    {
        return;
    }
    let registry = Registry::start(Home::new());
    let home = &registry.home;
    home.write("../wheel/demo.py", "print('by pip')\n");
    home.write(
        "../wheel/demo-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: demo\nVersion: 1\n",
    );
    home.write(
        "../wheel/demo-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    home.write("../wheel/demo-1.dist-info/RECORD", "");
    home.mkdir("../site/demo");
    home.outside("cd ../wheel && python3 -m zipfile -c ../site/demo/demo-1-py3-none-any.whl *")
        .ok();
    let install = format!(
        "python3 -m pip install -q --disable-pip-version-check --retries 0 -t . -i {}",
        registry.url()
    );
    assert_eq!(
        registry.fetch(&[], &format!("{install} demo && python3 demo.py")),
        "by pip\n"
    );
}

#[test]
fn npm_installs_a_package() {
    if !have_tools(&["python3", "openssl", "npm", "node"]) {
        return;
    }
    let registry = Registry::start(Home::new());
    let (home, url) = (&registry.home, registry.url());
    let manifest =
        json!({"name": "demo", "version": "1.0.0", "dist": {"tarball": format!("{url}/demo.tgz")}});
    home.write("../package/package.json", manifest.to_string());
    home.write("../package/index.js", "console.log('by npm')\n");
    home.outside("tar czf ../site/demo.tgz -C .. package").ok();
    let listing =
        json!({"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
    home.write("../site/demo", listing.to_string());
    home.write("package.json", "{}");
    let options =
        "--loglevel error --cache /tmp/npm --no-audit --no-update-notifier --fetch-retries 0";
    let script =
        format!("npm install {options} --registry {url} demo >&2 && node node_modules/demo");
    assert_eq!(registry.fetch(&[], &script), "by npm\n");
}

#[test]
fn cargo_fetches_a_crate() {
    if !have_tools(&["python3", "openssl"]) {
        return;
    }
    let registry = Registry::start(own_home());
    let (home, url) = (&registry.home, registry.url());
    let package = |name: &str| {
        format!("[package]\nname = {name:?}\nversion = \"1.0.0\"\nedition = \"2021\"\n")
    };
    home.write("../demo-1.0.0/Cargo.toml", package("demo"));
    home.write("../demo-1.0.0/src/lib.rs", "// by cargo\n");
    let packed =
        home.outside("tar czf ../site/demo.crate -C .. demo-1.0.0 && sha256sum ../site/demo.crate");
    let entry = json!({"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": &packed.ok()[..64]});
    home.write("../site/de/mo/demo", entry.to_string());
    home.write(
        "../site/config.json",
        json!({"dl": format!("{url}/{{crate}}.crate")}).to_string(),
    );
    home.write(
        "Cargo.toml",
        package("app") + "[dependencies]\ndemo = { version = \"1\", registry = \"test\" }\n",
    );
    home.write("src/lib.rs", "");
    home.write(
        ".cargo/config.toml",
        format!("net.retry = 0\nregistries.test.index = \"sparse+{url}/\"\n"),
    );

    let toolchain = Path::new(env!("CARGO"))
        .parent()
        .and_then(Path::parent)
        .unwrap();
    let variable = format!("TOOLCHAIN={}", text(toolchain));
    let script = r#"export PATH="$TOOLCHAIN/bin:$PATH" CARGO_HOME="$PWD/cargo"
        cargo fetch && cat cargo/registry/src/*/demo-1.0.0/src/lib.rs"#;
    assert_eq!(
        registry.fetch(&["--bind", text(toolchain), "--env", &variable], script),
        "// by cargo\n"
    );
}

#[test]
fn git_over_ssh_goes_through_the_proxy() {
    if !have_tools(&["git", "ssh", "bash"]) {
        return;
    }
    let (listener, port) = listen();
    // ssh offers its algorithms only once it has read the server's greeting, so both directions are at work.
    let server = thread::spawn(move || {
        let (mut stream, mut received) = (listener.accept().unwrap().0, [0; 200]);
        stream
            .write_all(b"SSH-2.0-test\r\n")
            .and_then(|()| stream.read_exact(&mut received))
            .unwrap();
        String::from_utf8_lossy(&received).into_owned()
    });
    let (home, host) = (own_home(), format!("localhost:{port}"));
    let script = format!("git ls-remote ssh://git@{host}/repository");
    home.inside_with(&["--allow-host", "pypi.test"], &script)
        .failed("403 Forbidden by allow_hosts");
    home.inside_with(&["--allow-host", &host], &script)
        .failed("Connection closed");
    let received = server.join().unwrap();
    assert!(
        received.starts_with("SSH-2.0-OpenSSH") && received.contains("sha"),
        "{received:?}"
    );
}
