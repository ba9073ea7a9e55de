//! The policy's lists, as data. The launch and `explain` read the same tables.

/// Paths that share a reason to be hidden.
pub(crate) struct Group {
    pub(crate) holds: &'static str,
    pub(crate) paths: &'static [&'static str],
}

const fn group(holds: &'static str, paths: &'static [&'static str]) -> Group {
    Group { holds, paths }
}

/// The directories of HOME whose children are allowed one by one.
pub(crate) const SPLIT_DIRECTORIES: &[&str] = &[".config", ".local", ".local/share"];

/// What shells and toolchains need of HOME.
#[rustfmt::skip]
pub(crate) const ALLOWED_HOME_ENTRIES: &[&str] = &[
    // Shells and editors
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile", ".zshrc", ".zshenv",
    ".zprofile", ".inputrc", ".gitconfig", ".editorconfig", ".tool-versions", ".terminfo",
    // The versions that a version manager picks, and the files that direnv may load
    ".python-version", ".nvmrc", ".node-version", ".ruby-version", ".asdfrc", ".local/share/direnv",
    // Toolchains and their caches
    ".cache", ".cargo", ".rustup", ".nvm", ".bun", ".deno", ".gem", ".npm", ".pyenv", ".rbenv", ".sdkman", ".volta",
    ".asdf", ".m2", ".gradle", ".dotnet", ".pub-cache", ".conda", ".nix-profile",
    // Their configuration
    ".config/git", ".config/pip", ".config/uv", ".config/npm", ".config/pnpm", ".config/yarn", ".config/go",
    ".config/fontconfig",
    // What the user installed
    ".local/bin", ".local/lib", ".local/include", ".local/share/uv", ".local/share/pipx", ".local/share/pnpm",
    ".local/share/virtualenvs", ".local/share/man", ".local/share/bash-completion", ".local/share/fonts",
    ".local/share/mime", ".local/pipx",
];

/// Files in allowed entries that dotfile managers link one by one.
#[rustfmt::skip]
pub(crate) const LINKED_FILES: &[&str] = &[
    ".config/git/config", ".config/git/ignore", ".config/git/attributes", ".config/pip/pip.conf", ".config/uv/uv.toml",
    ".config/go/env", ".cargo/config.toml",
];

/// Variables that name another place for an allowed entry, or for a toolchain. That place is shown instead.
#[rustfmt::skip]
pub(crate) const TOOL_VARIABLES: &[&str] = &[
    "XDG_CACHE_HOME", "CARGO_HOME", "RUSTUP_HOME", "NVM_DIR", "PYENV_ROOT", "RBENV_ROOT", "SDKMAN_DIR", "VOLTA_HOME",
    "ASDF_DIR", "ASDF_DATA_DIR", "FNM_DIR", "GRADLE_USER_HOME", "GEM_HOME", "PIPX_HOME", "PNPM_HOME", "BUN_INSTALL", "GOROOT",
    "GOPATH", "JAVA_HOME", "VIRTUAL_ENV", "UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR", "GIT_CONFIG_GLOBAL", "PIP_CONFIG_FILE",
    "UV_CONFIG_FILE", "GOENV", "INPUTRC",
];

/// Variables that name a file of certificates.
#[rustfmt::skip]
pub(crate) const CERTIFICATE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
    "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE",
];

/// Hidden in each home. A command must not be able to create one either, since tools obey what they find there.
#[rustfmt::skip]
pub(crate) const CREDENTIAL_STORES: &[Group] = &[
    group("SSH keys", &[".ssh"]),
    group("GnuPG keys", &[".gnupg", ".gpg"]),
    group("cloud credentials", &[".aws", ".azure", ".boto", ".s3cmd", ".config/gcloud", ".config/rclone", ".terraform.d"]),
    group("cluster and registry credentials", &[".kube", ".docker"]),
    group("passwords for servers", &[".netrc", ".pgpass", ".config/msmtp", ".config/filezilla", ".config/remmina"]),
    group("secret variables", &[".env"]),
    group("git credentials", &[
        ".git-credentials", ".git-credential-cache", ".config/git/credentials", ".config/gh", ".config/hub",
        ".config/glab-cli",
    ]),
    group("a password manager's data", &[
        ".password-store", ".vaults", ".config/op", ".config/keybase", ".config/1Password", ".config/Bitwarden",
        ".config/keepassxc", ".local/share/keyrings", ".local/share/kwalletd", ".local/share/plasma-vault",
    ]),
    group("certificates and their keys", &[".pki", ".cert", ".local/share/pki"]),
    group("a browser's cookies and passwords", &[
        ".config/google-chrome", ".config/chromium", ".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi",
    ]),
    group("package registry tokens", &[
        ".npmrc", ".pypirc", ".config/npm/npmrc", ".config/pnpm/rc", ".local/share/uv/credentials", ".cargo/credentials",
        ".cargo/credentials.toml", ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
        ".gem/credentials", ".pub-cache/credentials.json", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ]),
];

/// Hidden in each home where they exist.
#[rustfmt::skip]
pub(crate) const FURTHER_STORES: &[Group] = &[
    group("git credentials", &[".cache/git/credential"]),
    group("a browser's or mail reader's data", &[
        ".cache/mozilla", ".cache/thunderbird", ".cache/google-chrome", ".cache/chromium", ".cache/BraveSoftware",
        "snap/firefox/common", "snap/chromium/common", ".mozilla", ".thunderbird",
    ]),
    group("package registry tokens", &[
        ".config/pnpm/auth.ini", ".config/pnpm/config.yaml", ".local/share/gem/credentials",
        ".config/composer/auth.json", ".composer/auth.json",
    ]),
    group("cloud credentials", &[".deno/deployctl", ".pulumi/credentials.json", ".fly/config.yml", ".vault-token", ".s3cfg"]),
    group("certificates and their keys", &[".dotnet/corefx/cryptography"]),
    group("an AI agent's login", &[".claude/.credentials.json", ".codex/auth.json"]),
    group("passwords for servers", &[".my.cnf"]),
];

/// Hidden in each home where they exist, unless a setting names them. A final `*` stands for any ending.
#[rustfmt::skip]
pub(crate) const OPTIONAL_STORES: &[Group] = &[
    group("a browser's or mail reader's data", &[
        ".cache/ms-playwright/mcp-*", ".cache/ms-playwright-mcp", ".cache/chrome-devtools-mcp", ".cache/microsoft-edge",
    ]),
    group("cloud credentials", &[".cache/snowflake", ".snowflake", ".config/snowflake", ".terraformrc"]),
    group("build server keys", &[
        ".gradle/develocity/keys.properties", ".gradle/enterprise/keys.properties", ".m2/.develocity/keys.properties",
    ]),
    group("cluster and registry credentials", &[".config/containers/auth.json"]),
    group("an AI agent's login", &[".gemini/oauth_creds.json", ".local/share/opencode/auth.json"]),
];

/// The same outside HOME.
pub(crate) const OPTIONAL_SYSTEM_STORES: &[Group] =
    &[group("a container's secrets", &["/run/secrets"])];

/// Variables that name another place for a directory of HOME, with the stores in it.
#[rustfmt::skip]
pub(crate) const DIRECTORY_VARIABLES: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share"), ("XDG_CACHE_HOME", ".cache"),
    ("CHROME_CONFIG_HOME", ".config"), ("CARGO_HOME", ".cargo"), ("GRADLE_USER_HOME", ".gradle"),
    ("PUB_CACHE", ".pub-cache"), ("HF_HOME", ".cache/huggingface"), ("COMPOSER_HOME", ".composer"),
    ("PULUMI_HOME", ".pulumi"), ("PULUMI_CREDENTIALS_PATH", ".pulumi"), ("FLY_CONFIG_DIR", ".fly"),
    ("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex"), ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    ("DOTNET_CLI_HOME", ""), ("GEMINI_CLI_HOME", ""),
];

/// Variables that name a store itself, or several with colons between them.
#[rustfmt::skip]
pub(crate) const STORE_VARIABLES: &[&str] = &[
    "GNUPGHOME", "PASSWORD_STORE_DIR", "OP_CONFIG_DIR", "BITWARDENCLI_APPDATA_DIR", "NETRC", "PGPASSFILE",
    "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "BOTO_CONFIG",
    "BOTO_PATH", "S3CMD_CONFIG", "CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS", "RCLONE_CONFIG", "SNOWFLAKE_HOME",
    "TF_CLI_CONFIG_FILE", "KUBECONFIG", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "GH_CONFIG_DIR", "HUB_CONFIG",
    "GLAB_CONFIG_DIR", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "UV_CREDENTIALS_DIR", "HF_TOKEN_PATH",
    "CHROME_USER_DATA_DIR", "PLAYWRIGHT_MCP_USER_DATA_DIR", "CREDENTIALS_DIRECTORY", "AWS_CREDENTIAL_FILE",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
];

/// Entries of HOME in which editors and agents keep tokens beside programs. PATH shows only the directory that it names.
#[rustfmt::skip]
pub(crate) const EDITOR_ENTRIES: &[&str] = &[
    // Editors
    ".config/Code", ".config/Code - Insiders", ".config/Code - OSS", ".config/VSCodium", ".config/Cursor",
    ".config/Windsurf", ".config/Positron", ".config/Kiro", ".config/Trae", ".config/Antigravity", ".config/zed",
    ".config/JetBrains", ".local/share/zed", ".local/share/JetBrains", ".vscode", ".vscode-insiders", ".vscode-oss",
    ".cursor", ".windsurf", ".codeium", ".kiro", ".antigravity",
    // Their remote servers
    ".vscode-server", ".vscode-server-insiders", ".vscode-remote", ".vscodium-server", ".openvscode-server",
    ".cursor-server", ".windsurf-server", ".positron-server", ".kiro-server", ".trae-server", ".antigravity-server",
    ".zed_server", ".local/share/code-server",
    // Agents
    ".claude", ".config/Claude", ".codex", ".gemini", ".copilot", ".config/github-copilot", ".continue", ".cline", ".qwen",
    ".amp", ".local/share/amp", ".factory", ".opencode", ".config/opencode", ".local/share/opencode", ".lmstudio",
];

/// More entries of HOME that usually hold tokens, so that no hint suggests showing one.
#[rustfmt::skip]
pub(crate) const NEVER_SUGGESTED: &[&str] = &[
    ".claude.json", ".secrets", ".authinfo", ".databrickscfg", ".oci", ".wrangler", ".config/.wrangler", ".config/sops",
    ".config/age", ".config/doctl", ".config/configstore", ".config/helm", ".config/containers", ".config/Slack",
];

/// In `/etc`. Root reads these as their owner, with no capability. SSH host keys are found by name besides.
pub(crate) const ROOT_SECRETS: &[Group] = &[
    group(
        "password hashes",
        &["shadow", "shadow-", "gshadow", "gshadow-"],
    ),
    group("sudo's rules", &["sudoers", "sudoers.d"]),
];

/// In `/run` and `/var/run`. A read-only mount does not stop `connect`, and each of these starts programs outside.
#[rustfmt::skip]
pub(crate) const RUN_CONTROL_SOCKETS: &[Group] = &[
    group("a container engine's control socket", &["docker.sock", "docker", "containerd", "podman", "crio", "buildkit"]),
    group("a hypervisor's control socket", &["libvirt"]),
    group("a system service's control socket", &["dbus", "systemd/private", "snapd.socket"]),
    group("the way out to Windows", &["WSL"]),
];

pub(crate) const OTHER_CONTROL_SOCKETS: &[Group] = &[group(
    "a container engine's control socket",
    &[
        "/var/lib/lxd/unix.socket",
        "/var/snap/lxd/common/lxd/unix.socket",
        "/var/lib/incus/unix.socket",
    ],
)];

/// What WSL2 shares between its distributions.
#[rustfmt::skip]
pub(crate) const WSL_SOCKETS: &[Group] = &[
    group("the Windows desktop's display and sound", &["/mnt/wslg"]),
    group("a container engine's sockets and mounts", &[
        "/mnt/wsl/docker-desktop", "/mnt/wsl/docker-desktop-data", "/mnt/wsl/docker-desktop-bind-mounts",
        "/mnt/wsl/rancher-desktop", "/mnt/wsl/podman-sockets",
    ]),
];

pub(crate) const BASIC_DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];

pub(crate) const DEVICE_LINKS: &[(&str, &str)] = &[
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// What a minimal root shows, where the host has it.
#[rustfmt::skip]
pub(crate) const MINIMAL_ROOT: &[&str] = &[
    // Programs and libraries
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store", "/run/current-system",
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
    // Names of users, hosts and services
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/resolv.conf", "/etc/host.conf",
    "/etc/gai.conf", "/etc/services", "/etc/protocols",
    // Public certificates, and not the private keys beside them
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/pki/ca-trust",
    "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/crypto-policies",
    // Time, text and the system's name
    "/etc/localtime", "/etc/timezone", "/etc/locale.alias", "/etc/terminfo", "/etc/inputrc", "/etc/mime.types",
    "/etc/fonts", "/var/cache/fontconfig", "/etc/os-release",
    // How many processors there are
    "/sys/devices/system/cpu",
];

/// A minimal root also shows the entries of `/etc` that start so. Debian's builds of these keep a part of themselves
/// there, and link to it from `/usr`.
pub(crate) const MINIMAL_ETC_PREFIXES: &[&str] = &["java-", "python3", "chromium"];

/// Files and directories of a project that make another tool run something, as git's hooks do.
#[rustfmt::skip]
pub(crate) const TOOL_FILES: &[&str] = &[
    ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json", ".codex/config.toml",
    ".codex/hooks.json", ".gemini/settings.json", ".gemini/.env", ".cursor/mcp.json", ".cursor/hooks.json", ".envrc",
    ".vscode/tasks.json", ".vscode/settings.json", ".vscode/launch.json", ".vscode/mcp.json", ".zed/tasks.json",
    ".zed/settings.json", ".exrc", ".nvim.lua", ".pre-commit-config.yaml", "lefthook.yml",
];

/// Whether the project's `path` is one of `TOOL_FILES`, lies in one, or is where one's directory belongs.
pub(crate) fn is_tool_file(path: &std::path::Path) -> bool {
    TOOL_FILES
        .iter()
        .any(|file| path.starts_with(file) || std::path::Path::new(file).starts_with(path))
}
