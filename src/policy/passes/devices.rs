//! The sandbox's own `/dev`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::host::{FileKind, Lookup};
use crate::policy::builder::PolicyBuilder;
use crate::policy::lists::{BASIC_DEVICES, DEVICE_LINKS};
use crate::policy::origin::{Origin, Setting};
use crate::policy::refusal::Refusal;
use crate::policy::view::{Kind, Mode, Node};
use crate::policy::warning::Warning;

const DEV: &str = "/dev";

impl PolicyBuilder<'_> {
    pub(crate) fn show_devices(&mut self) -> Result<()> {
        let dev = Path::new(DEV);
        self.provide(dev, Kind::Private { writable: false })?;
        let view = &mut self.policy.view;
        view.insert("/dev/pts", Node::new(Kind::Terminals, Origin::Base));
        view.insert(
            "/dev/shm",
            Node::new(Kind::Private { writable: true }, Origin::Base),
        );
        for (name, target) in DEVICE_LINKS {
            view.insert(
                dev.join(name),
                Node::new(
                    Kind::Link {
                        target: target.into(),
                    },
                    Origin::Base,
                ),
            );
        }
        for path in BASIC_DEVICES.iter().map(|name| dev.join(name)) {
            let lookup = self.host.files.lookup(&path);
            if let Some(meta) = lookup.meta() {
                view.insert(
                    path,
                    Node::host(lookup.path, meta, Mode::Device, Origin::Base),
                );
            }
        }
        for device in &self.settings.devices {
            if device.as_os_str().eq_ignore_ascii_case("gpu") {
                self.show_gpus()?;
            } else {
                self.show_named_device(&dev.join(device))?;
            }
        }
        self.warn_of_cuda();
        Ok(())
    }

    /// CUDA names its threads by writing to `/proc/self/task/*/comm`, and gives up if it cannot.
    fn warn_of_cuda(&mut self) {
        if self.settings.devices.is_empty()
            || self
                .policy
                .view
                .nodes
                .get("/dev/nvidiactl".as_ref())
                .is_none()
        {
            return;
        }
        if let Some(why) = self.policy.protection.read_only_proc {
            self.warn(Warning::CudaNeedsProc(why));
        }
    }

    fn show_named_device(&mut self, path: &Path) -> Result<()> {
        let lookup = self.lookup_configured("the device", path);
        let nodes = if lookup.is_dir() {
            self.devices_in(&lookup.path, b"")
        } else {
            vec![path.into()]
        };
        if nodes.is_empty() {
            return Err(Refusal::NotADevice { path: path.into() }.into());
        }
        nodes.iter().try_for_each(|node| self.show_device(node))
    }

    fn show_gpus(&mut self) -> Result<()> {
        let families: [(&str, &[u8]); 5] = [
            ("/dev/dri", b""),
            ("/dev/nvidia-caps", b""),
            (DEV, b"nvidia"),
            (DEV, b"kfd"),
            (DEV, b"dxg"),
        ];
        let nodes: Vec<_> = families
            .iter()
            .flat_map(|(dir, prefix)| self.devices_in(dir.as_ref(), prefix))
            .collect();
        if nodes.is_empty() {
            self.warn(Warning::NoGpu);
        }
        // Drivers find their cards through sysfs, which only the host's root brings along.
        let sys = self.host.files.lookup("/sys".as_ref());
        if !self.has_host_root()
            && let Some(meta) = sys.meta()
        {
            let dest = self.make_mount_point(Setting::Devices, &sys.path)?;
            self.policy.view.cover(
                &dest,
                Node::host(sys.path, meta, Mode::ReadOnly, Origin::Root),
            );
        }
        nodes.iter().try_for_each(|node| self.show_device(node))
    }

    fn devices_in(&self, dir: &Path, prefix: &[u8]) -> Vec<PathBuf> {
        let listing = self.host.files.list(dir);
        let named = listing
            .as_deref()
            .unwrap_or_default()
            .iter()
            .filter(|(name, _)| name.as_bytes().starts_with(prefix));
        named
            .map(|(name, _)| dir.join(name))
            .filter(|path| is_device(&self.host.files.lookup(path)))
            .collect()
    }

    fn show_device(&mut self, path: &Path) -> Result<()> {
        let lookup = self.host.files.lookup(path);
        let meta = lookup
            .meta()
            .filter(|meta| meta.kind == FileKind::Device)
            .ok_or_else(|| Refusal::NotADevice { path: path.into() })?;
        if let Some((hidden, found)) = self.policy.hidden.files.nearest(&lookup.path) {
            return Err(found.refusal(hidden, Setting::Devices, path));
        }
        let dest = self.make_mount_point(Setting::Devices, path)?;
        self.policy.view.cover(
            &dest,
            Node::host(lookup.path, meta, Mode::Device, Origin::Base),
        );
        Ok(())
    }
}

fn is_device(lookup: &Lookup) -> bool {
    lookup
        .meta()
        .is_some_and(|meta| meta.kind == FileKind::Device)
}
