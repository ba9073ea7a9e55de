//! The keys that are carried over from each tool's file, since they cannot hold a secret.
//!
//! Case, `-` and `_` are ignored, so one list serves npm's `ignore-scripts` and pnpm's `ignoreScripts`. The levels of a key
//! are joined by dots, and one `*` stands for any text. A URL loses its login and its query.

use super::format::{Format, Syntax};

const JAVASCRIPT: &str = "registry @*:registry registries.* scope strict-ssl cafile ca proxy https-proxy http-proxy \
    noproxy always-auth ignore-scripts ignore-engines ignore-optional foreground-scripts script-shell engine-strict \
    save save-exact save-prefix save-dev package-lock lockfile lockfile-version shrinkwrap legacy-peer-deps \
    strict-peer-deps strict-peer-dependencies auto-install-peers install-links install-strategy prefer-dedupe \
    prefer-offline prefer-online offline omit include production optional before min-release-age minimum-release-age* \
    audit audit-level fund progress loglevel color unicode update-notifier fetch-* maxsockets network-concurrency \
    network-timeout prefix cache cache-folder store-dir cache-dir state-dir global-dir global-bin-dir bin-links umask \
    init-* init.* email tag access provenance git-tag-version sign-git-tag tag-version-prefix version-* workspaces \
    node-linker hoist hoist-pattern public-hoist-pattern shamefully-hoist package-import-method resolution-mode \
    side-effects-cache verify-store-integrity enable-pre-post-scripts only-built-dependencies allow-git allow-scripts \
    manage-package-manager-versions package-manager-strict yarn-offline-mirror* last-update-check \
    disable-self-update-check --*.ignore-scripts --*.frozen-lockfile --*.exact python msvs-version disturl";
const YARN_BERRY: &str = "npmRegistryServer npmPublishRegistry npmScopes.*.npmRegistryServer \
    npmScopes.*.npmPublishRegistry npmMinimalAgeGate npmPreapprovedPackages unsafeHttpWhitelist httpsCaFilePath \
    httpProxy httpsProxy httpTimeout httpRetry enable* nodeLinker nmMode nmHoistingLimits pnpMode checksumBehavior \
    compressionLevel defaultSemverRangePrefix globalFolder cacheFolder networkConcurrency supportedArchitectures.* \
    preferReuse progressBarStyle";
const BUN: &str = "telemetry install.registry install.registry.url install.scopes.*.url install.exact install.peer \
    install.optional install.dev install.production install.frozenLockfile install.ignoreScripts install.linker \
    install.minimumReleaseAge* install.cafile install.cache.dir install.cache.disable install.auto";
const PIP: &str = "*.index-url *.extra-index-url *.find-links *.no-index *.trusted-host *.cert *.proxy *.timeout \
    *.retries *.require-virtualenv *.require-hashes *.only-binary *.no-binary *.prefer-binary *.pre *.user *.cache-dir \
    *.no-cache-dir *.disable-pip-version-check *.break-system-packages";
const MISE: &str = "tools.* settings.*";
const DIRENV: &str = "global.* whitelist.*";
const GRADLE: &str = "org.gradle.daemon* org.gradle.parallel org.gradle.caching org.gradle.configuration-cache \
    org.gradle.configureondemand org.gradle.console org.gradle.java.* org.gradle.workers.max org.gradle.warning.mode \
    org.gradle.vfs.watch kotlin.code.style kotlin.incremental android.useAndroidX systemProp.http*.proxyHost \
    systemProp.http*.proxyPort systemProp.http*.nonProxyHosts";
const MAVEN: &str = "localRepository interactiveMode offline pluginGroups.pluginGroup activeProfiles.activeProfile \
    mirrors.mirror.* proxies.proxy.id proxies.proxy.active proxies.proxy.protocol proxies.proxy.host proxies.proxy.port \
    proxies.proxy.nonProxyHosts profiles.profile.id profiles.profile.activation.activeByDefault \
    profiles.profile.activation.jdk profiles.profile.activation.os.* profiles.profile.activation.file.* \
    profiles.profile.activation.property.name profiles.profile.repositories.* profiles.profile.pluginRepositories.* \
    profiles.profile.properties.maven.compiler.* profiles.profile.properties.maven.*.skip \
    profiles.profile.properties.project.*Encoding profiles.profile.properties.skip*";
const GIT: &str = "user.name user.email user.signingkey user.useconfigonly author.* committer.* include.path \
    includeif.*.path init.defaultbranch core.excludesfile core.attributesfile core.hookspath core.autocrlf core.eol \
    core.safecrlf core.whitespace core.ignorecase core.filemode core.symlinks core.quotepath core.abbrev \
    core.commentchar core.editor core.pager core.untrackedcache core.longpaths commit.* tag.* gpg.format pull.* \
    push.default push.autosetupremote push.followtags fetch.* rebase.* rerere.* merge.ff merge.conflictstyle merge.tool \
    merge.log diff.algorithm diff.renames diff.colormoved diff.mnemonicprefix diff.noprefix diff.tool branch.sort \
    branch.autosetup* status.* log.* color.* column.* advice.* help.autocorrect format.signoff apply.* submodule.recurse \
    safe.* protocol.* transfer.* url.*.insteadof url.*.pushinsteadof http.*sslcainfo http.*sslverify http.proxy \
    http.postbuffer github.user delta.*";

/// Their values name a file of certificates.
pub(super) const CERTIFICATE_KEYS: &str =
    "cafile *.cafile httpsCaFilePath *.cert http.*sslcainfo http.cainfo";
/// Their values name a directory that the tool writes.
pub(super) const CACHE_KEYS: &str = "cache cache-folder *cache-dir store-dir globalFolder install.cache.dir localRepository \
    GOCACHE GOMODCACHE GOPATH";
/// They hold credentials or go with them, so that their absence is no surprise.
pub(super) const QUIET_KEYS: &str = "//* *username *.user *keyfile *certfile cert *auth* *header *cookiefile servers.* \
    npmRegistries.* credential.* sendemail.* env.* signing.*";

const fn format(syntax: Syntax, keys: &'static str, programs: &'static [&'static str]) -> Format {
    Format {
        syntax,
        keys,
        programs,
    }
}

pub(crate) const NPMRC: Format = format(
    Syntax::Ini,
    JAVASCRIPT,
    &["npm", "npx", "pnpm", "yarn", "bun"],
);
pub(crate) const GITCONFIG: Format = format(Syntax::Git, GIT, &["git"]);
pub(crate) const MAVEN_SETTINGS: &str = ".m2/settings.xml";

/// Files of HOME that are hidden or not shown. Each gets a filtered copy in its place.
pub(crate) const FILES: &[(&str, Format)] = &[
    (
        MAVEN_SETTINGS,
        format(Syntax::Maven, MAVEN, &["mvn", "mvnw"]),
    ),
    (
        ".gradle/gradle.properties",
        format(Syntax::Properties, GRADLE, &["gradle", "gradlew"]),
    ),
    (".config/npm/npmrc", NPMRC),
    (
        ".config/pnpm/rc",
        format(Syntax::Ini, JAVASCRIPT, &["pnpm"]),
    ),
    (
        ".config/pnpm/config.yaml",
        format(Syntax::Yaml, JAVASCRIPT, &["pnpm"]),
    ),
    (".yarnrc", format(Syntax::Yarn, JAVASCRIPT, &["yarn"])),
    (".yarnrc.yml", format(Syntax::Yaml, YARN_BERRY, &["yarn"])),
    (".bunfig.toml", format(Syntax::Toml, BUN, &["bun", "bunx"])),
    (".pip/pip.conf", format(Syntax::Ini, PIP, &["pip", "pip3"])),
    (
        ".config/mise/config.toml",
        format(Syntax::Toml, MISE, &["mise"]),
    ),
    (
        ".config/direnv/direnv.toml",
        format(Syntax::Toml, DIRENV, &["direnv"]),
    ),
];

/// Files of HOME that are shown, and may name a cache or a file of certificates.
pub(crate) const SHOWN_FILES: &[(&str, Format)] = &[
    (
        ".config/go/env",
        format(Syntax::Ini, "GOCACHE GOMODCACHE GOPATH", &["go"]),
    ),
    (
        ".config/uv/uv.toml",
        format(Syntax::Toml, "cache-dir", &["uv", "uvx"]),
    ),
    (
        ".config/pip/pip.conf",
        format(Syntax::Ini, "*.cert *.cache-dir", &["pip", "pip3"]),
    ),
    (
        ".cargo/config.toml",
        format(Syntax::Toml, "http.cainfo", &["cargo"]),
    ),
];

/// Files of HOME that are programs, so that no part of them can be told to be harmless.
pub(crate) const SCRIPTS: &[(&str, &[&str])] = &[
    (".mavenrc", &["mvn", "mvnw"]),
    (".direnvrc", &["direnv"]),
    (".config/direnv/direnvrc", &["direnv"]),
    (".pnpmfile.cjs", &["pnpm"]),
];
