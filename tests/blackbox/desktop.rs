//! The desktop example, with real Weston and Chromium on a virtual X server.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::manual::{blocks_of, checkout};
use crate::sessions::descendants_of;
use crate::support::{
    CANARY, Home, PATH, Run, Running, binary, have_tools, processes_with, text, wait_until,
};

const TOOLS: [&str; 7] = [
    "weston", "Xvfb", "openbox", "xdotool", "python3", "curl", "setpriv",
];
/// The background of the agent's page, as a pixel of the X server.
const AGENT_GREEN: [u8; 3] = [0x2d, 0x53, 0x14];
const WINDOW_PIXELS: usize = 1200 * 800;

/// A copy of the example, and an X server with a window manager.
struct Desktop {
    window_manager: Option<Running>,
    server: Option<Running>,
    home: Home,
}

impl Desktop {
    fn start() -> Desktop {
        let home = Home::new();
        for name in [
            "agent-desktop",
            "agent-desktop.desktop",
            "agent.py",
            "app.toml",
        ] {
            let path = format!("examples/desktop/{name}");
            home.script(&path, fs::read(checkout().join(&path)).unwrap());
        }
        let (screen, runtime) = (home.mkdir("../screen"), home.mkdir("../run"));
        let options = [
            "-displayfd",
            "1",
            "-nolisten",
            "tcp",
            "-noreset",
            "-screen",
            "0",
            "1280x900x24",
            "-fbdir",
        ];
        let server = home.command("Xvfb").args(options).arg(screen).start();
        let display = format!(":{}", server.wait_for("\n").trim());
        let home = home
            .with_env("DISPLAY", display)
            .with_env("XDG_RUNTIME_DIR", runtime);
        let window_manager = home
            .command("openbox")
            .args(["--sm-disable", "--startup", "echo ready"])
            .start();
        window_manager.wait_for("ready");
        Desktop {
            window_manager: Some(window_manager),
            server: Some(server),
            home,
        }
    }

    fn launcher(&self) -> Command {
        self.command(&self.home.abs("examples/desktop/agent-desktop"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.home.command(program);
        command.env(
            "PATH",
            format!("{}:{PATH}", text(binary().parent().unwrap())),
        );
        command
    }

    fn shows_the_agents_page(&self) -> bool {
        let screen = fs::read(self.home.path("../screen/Xvfb_screen0")).unwrap();
        let pixels = screen.rchunks_exact(4).step_by(101);
        pixels.filter(|pixel| pixel[..3] == AGENT_GREEN).count() * 101 > WINDOW_PIXELS / 2
    }

    fn token(&self) -> String {
        let page = self.home.outside("cat ../run/*/start.html").ok().to_owned();
        page.split_once("token=").unwrap().1[..64].to_owned()
    }
}

impl Drop for Desktop {
    /// A killed X server would leave its socket behind.
    fn drop(&mut self) {
        self.window_manager = None;
        if let Some(server) = self.server.take() {
            server.signal(Signal::SIGTERM);
            server.finish();
        }
    }
}

/// The state and the start time of a process.
fn status(pid: u32) -> Option<(String, String)> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = line.rsplit_once(')')?.1.split_whitespace().collect();
    Some((fields[0].to_owned(), fields[19].to_owned()))
}

/// The processes below `ancestor`, each with its start time.
fn descendants(ancestor: u32) -> Vec<(u32, String)> {
    descendants_of(Pid::from_raw(ancestor as i32))
        .into_iter()
        .map(|pid| pid.as_raw() as u32)
        .filter_map(|pid| Some((pid, status(pid)?.1)))
        .collect()
}

fn all_ended(processes: &[(u32, String)]) -> bool {
    processes
        .iter()
        .all(|(pid, born)| status(*pid).is_none_or(|(state, start)| state == "Z" || start != *born))
}

#[test]
fn chromium_shows_the_agents_page_until_its_window_is_closed() {
    if !have_tools(&TOOLS) || !have_tools(&["chromium"]) {
        return;
    }
    let desktop = Desktop::start();
    let launcher = desktop.launcher().start();
    let has_ended = || status(launcher.pid()).is_none_or(|(state, _)| state == "Z");
    wait_until("the page is shown", || {
        desktop.shows_the_agents_page() || has_ended()
    });
    assert!(!has_ended(), "{:#?}", launcher.finish());

    let processes = descendants(launcher.pid());
    assert!(
        processes_with("--type=renderer")
            .iter()
            .any(|pid| processes.iter().any(|(ours, _)| ours == pid))
    );
    assert_eq!(processes_with(&desktop.token()), [0; 0]);

    // In one call, xdotool would address the keys' release to the window, which may have closed by then.
    desktop.home.outside("xdotool search --class 'Weston Compositor' windowactivate --sync && xdotool key alt+F4").ok();
    // The status is that of whichever ends first: Weston, or Chromium on losing it.
    launcher.finish();
    wait_until("every process has ended", || all_ended(&processes));
    assert_eq!(desktop.home.outside("ls ../run").ok(), "");
}

#[test]
fn the_app_has_its_agent_and_a_fresh_token_and_nothing_of_the_desktop() {
    if !have_tools(&TOOLS) {
        return;
    }
    let desktop = Desktop::start();
    desktop.home.write("~/notes", CANARY);
    desktop.home.outside("xdotool getmouselocation").ok();
    let probe = r#"status() { curl -s -o /dev/null -w '%{http_code} ' "$@" "$AGENT_URL"; }
        status; status -H 'Authorization: Bearer wrong'; status -H "Authorization: Bearer $AGENT_TOKEN"; echo
        find / \( -path /proc -o -path /usr \) -prune -o -printf '%M %p\n' | grep -e ^s -e /notes$ | cut -d' ' -f2
        DISPLAY=$0 xdotool getmouselocation >/dev/null 2>&1 || echo no X11
        env | grep -e ^DISPLAY -e ^DBUS -e ^PULSE; echo "$AGENT_TOKEN""#;
    let display = desktop.home.outside("printf %s $DISPLAY").stdout;
    let tokens = [(); 2].map(|()| {
        let ran = desktop
            .launcher()
            .args(["sh", "-c", probe, &display])
            .env("PULSE_SERVER", "unix:/none")
            .run();
        let token = ran
            .ok()
            .strip_prefix("401 401 200 \n/tmp/desktop/wayland\nno X11\n");
        token
            .unwrap_or_else(|| panic!("{ran:#?}"))
            .trim()
            .to_owned()
    });
    assert!(
        tokens[0].len() == 64 && tokens[0] != tokens[1],
        "{tokens:?}"
    );
}

#[test]
fn the_guides_steps_start_an_app_and_agent_of_ones_own_and_install_the_menu_entry() {
    if !have_tools(&TOOLS) {
        return;
    }
    let desktop = Desktop::start();
    let home = &desktop.home;
    let moved = |text: &str| {
        text.replace("/usr/local/bin/", "/opt/")
            .replace("/opt", &home.abs("../opt"))
    };
    let shell = |script: &str| {
        desktop
            .command("sh")
            .args(["-ec", &moved(script)])
            .run()
            .ok()
            .to_owned()
    };
    let [_, own_app, menu] = blocks_of("docs/desktop.md", "sh").try_into().unwrap();
    let [binds] = blocks_of("docs/desktop.md", "toml").try_into().unwrap();

    home.script(
        "../opt/my-agent",
        "#!/bin/sh\necho my agent; exec examples/desktop/agent.py\n",
    );
    let app = r#"curl -fsS -H "Authorization: Bearer $AGENT_TOKEN" "$AGENT_URL" >/tmp/profile/page; echo "$@""#;
    home.script("../opt/my-app/my-app", format!("#!/bin/sh\n{app}\n"));
    home.mkdir("~/.local/share/my-app");
    let config = home
        .read("examples/desktop/app.toml")
        .replace("[env]", &format!("{}[env]", moved(&binds)));
    home.write("examples/desktop/app.toml", config);
    assert_eq!(
        shell(&own_app),
        "my agent\n--ozone-platform=wayland --disable-gpu\n"
    );
    assert!(
        home.read("~/.local/share/my-app/page")
            .contains("Connected to the agent")
    );

    shell(&menu);
    let from_menu = "PATH=~/.local/bin:$PATH; $(sed -n s/^Exec=//p ~/.local/share/applications/*.desktop) echo started";
    assert!(shell(from_menu).starts_with("started"));
}

#[test]
fn killing_the_launcher_ends_every_process() {
    if !have_tools(&TOOLS) {
        return;
    }
    let desktop = Desktop::start();
    let launcher = desktop
        .launcher()
        .args(["sh", "-c", "echo ready; sleep 600"])
        .start();
    launcher.wait_for("ready");
    let processes = descendants(launcher.pid());
    assert!(processes.len() >= 4, "{processes:?}");
    launcher.signal(Signal::SIGKILL);
    wait_until("every process has ended", || all_ended(&processes));
}
