//! The person who started the observer: under sudo, the one behind it.

use std::{
    collections::HashMap,
    env,
    ffi::{CString, OsStr, OsString},
    io,
    os::unix::process::{CommandExt, parent_id},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use nix::unistd::{self, Gid, Uid, User};

use crate::system::process;

/// Where a program installed in a home may be, though no `PATH` says so.
const HOME_PROGRAMS: [&str; 2] = [".local/bin", "bin"];
/// Sudo sets these for root.
const SET_BY_SUDO: [&str; 6] = ["HOME", "USER", "LOGNAME", "MAIL", "SHELL", "PATH"];

const NO_GROUP: Gid = Gid::from_raw(65_534);

pub struct Caller {
    pub uid: Uid,
    pub environment: HashMap<OsString, OsString>,
    /// Set under sudo: the group, and all the groups, to go back to.
    groups: Option<(Gid, Vec<Gid>)>,
    program_folders: Vec<PathBuf>,
}

impl Caller {
    pub fn find() -> Result<Self> {
        let mut caller = Self::from_environment()?;
        caller.also_search(HOME_PROGRAMS.map(|folder| caller.home().join(folder)))?;
        Ok(caller)
    }

    /// Looks for programs in these folders too, after those on the `PATH`.
    pub fn also_search(&mut self, folders: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        self.program_folders.extend(folders);
        // The caller's own `PATH` may be lost under sudo, and their commands need these as well.
        if self.is_behind_sudo() {
            let mut path: Vec<_> = env::split_paths(self.search_path()).collect();
            for folder in &self.program_folders {
                if folder.is_dir() && !path.contains(folder) {
                    path.push(folder.clone());
                }
            }
            self.environment.insert("PATH".into(), env::join_paths(path)?);
        }
        Ok(())
    }

    fn from_environment() -> Result<Self> {
        let sudo_uid =
            env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok()).map(Uid::from_raw);
        let Some(uid) = sudo_uid.filter(|uid| unistd::geteuid().is_root() && !uid.is_root()) else {
            return Ok(Self {
                uid: unistd::getuid(),
                environment: env::vars_os().collect(),
                groups: None,
                program_folders: Vec::new(),
            });
        };
        let user = User::from_uid(uid)?
            .with_context(|| format!("sudo was called by user {uid}, who has no account"))?;
        let groups = unistd::getgrouplist(&CString::new(&*user.name)?, user.gid)?;

        // Sudo cleans the environment that it passes on, but keeps the caller's as its own.
        let sudo = process::open(parent_id())
            .filter(|parent| parent.stat().is_ok_and(|status| status.comm.starts_with("sudo")));
        let mut environment = sudo.and_then(|sudo| sudo.environ().ok()).unwrap_or_default();
        let is_for_root = |name: &OsStr| {
            name.to_str()
                .is_some_and(|name| name.starts_with("SUDO_") || SET_BY_SUDO.contains(&name))
        };
        environment.extend(env::vars_os().filter(|(name, _)| !is_for_root(name)));
        let path = environment
            .get(OsStr::new("PATH"))
            .cloned()
            .or(env::var_os("PATH"))
            .unwrap_or_default();
        environment.insert("PATH".into(), path);
        environment.insert("HOME".into(), user.dir.into());
        environment.insert("USER".into(), user.name.clone().into());
        environment.insert("LOGNAME".into(), user.name.into());
        environment.entry("SHELL".into()).or_insert(user.shell.into());
        Ok(Self { uid, environment, groups: Some((user.gid, groups)), program_folders: Vec::new() })
    }

    pub fn is_behind_sudo(&self) -> bool {
        self.groups.is_some()
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    pub fn text(&self, variable: &str) -> Option<String> {
        Some(self.variable(variable)?.to_str()?.into())
    }

    pub fn home(&self) -> PathBuf {
        self.variable("HOME")
            .map(PathBuf::from)
            .or_else(env::home_dir)
            .unwrap_or_else(|| "/".into())
    }

    pub fn search_path(&self) -> &OsStr {
        self.variable("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref())
    }

    pub fn find_program(&self, name: &OsStr) -> Option<PathBuf> {
        let in_home = env::join_paths(&self.program_folders).ok();
        let mut paths = [Some(self.search_path().to_owned()), in_home].into_iter().flatten();
        paths.find_map(|path| {
            which::which_in(name, Some(path), env::current_dir().unwrap_or_default()).ok()
        })
    }

    /// What root makes on the caller's behalf is theirs.
    pub fn give(&self, file: &std::fs::File) -> io::Result<()> {
        let Some((group, _)) = &self.groups else { return Ok(()) };
        std::os::unix::fs::fchown(file, Some(self.uid.as_raw()), Some(group.as_raw()))
    }

    /// Does `action` with the caller's own rights, so that a link in their home cannot lead root elsewhere.
    pub fn acting_as<T>(&self, action: impl FnOnce() -> T) -> io::Result<T> {
        let Some((group, _)) = &self.groups else { return Ok(action()) };
        let own_group = unistd::getegid();
        unistd::setegid(*group)?;
        unistd::seteuid(self.uid)?;
        let result = action();
        unistd::seteuid(Uid::from_raw(0))?;
        unistd::setegid(own_group)?;
        Ok(result)
    }

    /// Becomes the caller for good: there is no way back to root.
    pub fn drop_privilege(&mut self) -> io::Result<()> {
        become_user(self.uid, self.groups.take().as_ref())
    }

    /// A command that runs as the caller, with their environment. `restore_signals` must not allocate.
    #[expect(
        unsafe_code,
        reason = "the standard library cannot set a child's groups or signal mask"
    )]
    pub fn command(
        &self,
        program: &OsStr,
        restore_signals: impl Fn() -> nix::Result<()> + Send + Sync + 'static,
    ) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment);
        let (uid, groups) = (self.uid, self.groups.clone());
        let prepare = move || {
            restore_signals()?;
            become_user(uid, groups.as_ref())
        };
        // SAFETY: between fork and exec the closure only makes system calls; it does not allocate.
        unsafe { command.pre_exec(prepare) };
        command
    }
}

/// Does `action` with that user's rights. Root takes them on for that long; any other must be that user.
pub fn as_user<T>(user: u32, action: impl FnOnce() -> T) -> Result<T> {
    let user = Uid::from_raw(user);
    if unistd::geteuid() == user {
        return Ok(action());
    }
    let (own_group, own_groups, groups) =
        (unistd::getegid(), unistd::getgroups()?, groups_of(user)?);
    unistd::setgroups(&groups)?;
    unistd::setegid(groups.first().copied().unwrap_or(NO_GROUP))?;
    unistd::seteuid(user)?;
    let result = action();
    unistd::seteuid(Uid::from_raw(0))?;
    unistd::setegid(own_group)?;
    unistd::setgroups(&own_groups)?;
    Ok(result)
}

/// As the user's account has them, with its own group first.
pub fn groups_of(user: Uid) -> Result<Vec<Gid>> {
    let Some(account) = User::from_uid(user)? else { return Ok(vec![NO_GROUP]) };
    let others = unistd::getgrouplist(&CString::new(account.name)?, account.gid)?;
    Ok([vec![account.gid], others].concat())
}

fn become_user(uid: Uid, groups: Option<&(Gid, Vec<Gid>)>) -> io::Result<()> {
    if let Some((group, groups)) = groups {
        unistd::setgroups(groups)?;
        unistd::setgid(*group)?;
        unistd::setuid(uid)?;
    }
    Ok(())
}

pub fn login_name(user: u32) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(user)).ok()??.name)
}
