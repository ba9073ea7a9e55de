//! The variables that send ordinary programs to the proxy.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::host::Environment;

/// The suffixes of proxy variables, in lower case. Plain `_proxy` would also match an application's `TRUST_PROXY`.
const PROXY_NAME_ENDINGS: &[&str] = &[
    "http_proxy", // also CARGO_HTTP_PROXY and YARN_HTTP_PROXY
    "https_proxy",
    "all_proxy",
    "ftp_proxy",
    "no_proxy",
    "socks_proxy",
    "grpc_proxy",
    "rsync_proxy",
    "pip_proxy",
    "yarn_proxy",
    "npm_config_proxy",
    "npm_config_noproxy",
];

/// Where Java's proxy properties are set.
const JAVA_OPTIONS: &[&str] = &[
    "JAVA_TOOL_OPTIONS",
    "_JAVA_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "JAVA_OPTS",
    "MAVEN_OPTS",
    "GRADLE_OPTS",
];
const JAVA_PROXY_PROPERTIES: &[&str] = &[
    "-Dhttp.proxy",
    "-Dhttps.proxy",
    "-Dhttp.nonProxy",
    "-DsocksProxy",
];

/// ssh ignores proxy variables. Few systems have a netcat with proxy support, but nearly all have bash. The script is
/// kept in its own variable so that git's shell and ssh's shell do not expand it.
const SSH_OPTION: &str = r#"-o 'ProxyCommand=bash -c "$BELLGLASS_CONNECT" bellglass "%h" %p'"#;
const CONNECT_SCRIPT: &str = concat!(
    r#"printf 'CONNECT %s:%s HTTP/1.0\r\n\r\n' "$1" "$2" >&3; read -r _ status <&3; "#,
    r#"case $status in 200*) read -r _ <&3 ;; *) echo "$0: $1:$2: $status" >&2; exit 1 ;; esac; "#,
    "cat <&0 >&3 & exec cat <&3",
);

/// Removes the caller's proxy settings. That proxy is unreachable from inside, and its URL may hold a password.
pub(in crate::net) fn remove_proxy_settings(environment: &mut Environment) {
    let is_proxy_name = |name: &OsStr| {
        let name = name.as_bytes().to_ascii_lowercase();
        PROXY_NAME_ENDINGS
            .iter()
            .any(|ending| name.ends_with(ending.as_bytes()))
    };
    let logins: Vec<Vec<u8>> = environment
        .iter()
        .filter(|(name, _)| is_proxy_name(name))
        .filter_map(|(_, url)| url_credentials(url))
        .collect();
    let contains_credentials = |value: &OsStr| {
        logins.iter().any(|login| {
            value
                .as_bytes()
                .windows(login.len())
                .any(|part| part == login)
        })
    };
    environment.retain(|name, value| !is_proxy_name(name) && !contains_credentials(value));

    for name in JAVA_OPTIONS {
        if let Some(options) = environment.get_mut(OsStr::new(name)) {
            *options = without_java_proxy(options);
        }
    }
}

/// The `user:password@` of a URL.
fn url_credentials(url: &OsStr) -> Option<Vec<u8>> {
    let url = url.to_string_lossy();
    let rest = url.split_once("://").map_or(&*url, |(_, rest)| rest);
    let login = &rest[..=rest.rfind('@')?];
    if login.contains(':') {
        Some(login.into())
    } else {
        None
    }
}

fn without_java_proxy(options: &OsStr) -> OsString {
    let words = options.as_bytes().split_inclusive(u8::is_ascii_whitespace);
    let kept = words.filter(|word| {
        !JAVA_PROXY_PROPERTIES
            .iter()
            .any(|property| word.starts_with(property.as_bytes()))
    });
    OsString::from_vec(kept.flatten().copied().collect())
}

/// With `proxy_loopback`, requests for loopback go to the proxy too, since some of its ports mean the host's.
pub(in crate::net) fn point_to_proxy(
    environment: &mut Environment,
    port: u16,
    proxy_loopback: bool,
) {
    let (http, socks) = (
        format!("http://127.0.0.1:{port}"),
        format!("socks5h://127.0.0.1:{port}"),
    );
    let direct = if proxy_loopback {
        ""
    } else {
        "localhost,127.0.0.1,::1"
    };
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{port} || exit; {CONNECT_SCRIPT}");
    let variables = [
        ("http_proxy", http.as_str()),
        ("HTTP_PROXY", &http),
        ("https_proxy", &http),
        ("HTTPS_PROXY", &http),
        ("ALL_PROXY", &socks),
        // Python prefers the lower case, and httpx will not start with a SOCKS URL there unless an extra is installed.
        ("all_proxy", &http),
        ("ftp_proxy", &socks),
        ("no_proxy", direct),
        ("NO_PROXY", direct),
        ("NODE_USE_ENV_PROXY", "1"),
        ("YARN_HTTP_PROXY", &http),
        ("YARN_HTTPS_PROXY", &http),
        ("BELLGLASS_CONNECT", &connect),
    ];
    environment.extend(variables.map(|(name, value)| (name.into(), value.into())));

    for scheme in ["http", "https"] {
        let properties = format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}");
        append(environment, "JAVA_TOOL_OPTIONS", &properties);
    }
    // From 3.9, Maven ignores those unless it is told not to.
    append(
        environment,
        "MAVEN_OPTS",
        "-Daether.connector.http.useSystemProperties=true",
    );
    if proxy_loopback {
        append(environment, "JAVA_TOOL_OPTIONS", "-Dhttp.nonProxyHosts=");
    }
    // GIT_SSH_COMMAND would override a program named in GIT_SSH, which need not take the options of ssh.
    if !environment.contains_key(OsStr::new("GIT_SSH")) {
        environment
            .entry("GIT_SSH_COMMAND".into())
            .or_insert_with(|| "ssh".into());
        append(environment, "GIT_SSH_COMMAND", SSH_OPTION);
    }
}

fn append(environment: &mut Environment, name: &str, words: &str) {
    let value = environment.entry(name.into()).or_default();
    if !value.is_empty() {
        value.push(" ");
    }
    value.push(words);
}
