//! The policies that a program adds to the built-in ones.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use tracewind_workload::UnknownName;

use super::guard::{GuardedRouting, GuardedSender};
use super::setting::OwnKey;
use super::{Admission, Control, Pacing, Path, QueueingScheme, Routers, Routing, Setting};
use crate::congestion::{Kind, Mechanism};
use crate::{Congestion, Family, Machine, Queueing, Settings, routings};

static INSTALLED: OnceLock<Policies> = OnceLock::new();

/// A policy's name and description, and what builds it or says why it cannot be built.
pub(crate) struct Entry<B: ?Sized> {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) build: Box<B>,
}

type Built<T> = Result<T, String>;
type BuildRouting = dyn Fn(&Machine) -> Built<Box<dyn Routing>> + Send + Sync;
type BuildScheme = dyn Fn(&Machine) -> Built<Arc<dyn QueueingScheme>> + Send + Sync;
type BuildControl = dyn Fn(Path, &Settings) -> Built<Mechanism> + Send + Sync;

pub(crate) struct OwnRouting {
    pub(crate) entry: Entry<BuildRouting>,
    pub(crate) families: Vec<Family>,
}

/// Policies and their settings, by name.
///
/// Each comes with a function that builds it for a machine, or says why that machine or a setting does not suit it.
/// The function is called several times for one run, and has to give the same answer each time.
#[derive(Default)]
pub struct Policies {
    pub(crate) routings: Vec<OwnRouting>,
    schemes: Vec<Entry<BuildScheme>>,
    controls: Vec<(Entry<BuildControl>, Kind)>,
    pub(crate) keys: Vec<OwnKey>,
}

/// Why [`Policies`] were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InstallError(String);

impl Policies {
    /// Adds a routing for some families of topologies.
    pub fn routing<R: Routing + 'static>(
        mut self,
        name: &'static str,
        description: &'static str,
        families: &[Family],
        build: impl Fn(Routers, &Settings) -> Result<R, String> + Send + Sync + 'static,
    ) -> Self {
        let build: Box<BuildRouting> = Box::new(move |machine| {
            let routing = build(Routers::new(machine), &machine.settings)?;
            Ok(Box::new(GuardedRouting::new(routing, machine)?))
        });
        let entry = Entry { name, description, build };
        self.routings.push(OwnRouting { entry, families: families.to_vec() });
        self
    }

    /// Adds a queueing scheme.
    pub fn queueing<Q: QueueingScheme + 'static>(
        mut self,
        name: &'static str,
        description: &'static str,
        build: impl Fn(Routers, &Settings) -> Result<Q, String> + Send + Sync + 'static,
    ) -> Self {
        let build: Box<BuildScheme> =
            Box::new(move |machine| Ok(Arc::new(build(Routers::new(machine), &machine.settings)?)));
        self.schemes.push(Entry { name, description, build });
        self
    }

    /// Adds congestion control that acts on acknowledgements. Each new connection gets a clone of what `build` gives.
    pub fn congestion<C: Control + Clone + 'static>(
        mut self,
        name: &'static str,
        description: &'static str,
        build: impl Fn(Path, &Settings) -> Result<C, String> + Send + Sync + 'static,
    ) -> Self {
        let build: Box<BuildControl> = Box::new(move |path, settings| {
            Ok(Mechanism::control(GuardedSender(build(path, settings)?)))
        });
        self.controls.push((Entry { name, description, build }, Kind::Control));
        self
    }

    /// Adds congestion control that acts on notifications. Each pair of NICs that has one gets a clone of what `build` gives.
    pub fn pacing<P: Pacing + Clone + 'static>(
        mut self,
        name: &'static str,
        description: &'static str,
        build: impl Fn(Path, &Settings) -> Result<P, String> + Send + Sync + 'static,
    ) -> Self {
        let build: Box<BuildControl> = Box::new(move |path, settings| {
            Ok(Mechanism::pacing(GuardedSender(build(path, settings)?)))
        });
        self.controls.push((Entry { name, description, build }, Kind::Pacing));
        self
    }

    /// Adds congestion control that holds whole messages back. `build` is called for each node.
    pub fn admission<A: Admission + 'static>(
        mut self,
        name: &'static str,
        description: &'static str,
        build: impl Fn(Path, &Settings) -> Result<A, String> + Send + Sync + 'static,
    ) -> Self {
        let build = Arc::new(build);
        let build: Box<BuildControl> = Box::new(move |path, settings| {
            build(path, settings)?;
            let (build, settings) = (build.clone(), settings.clone());
            Ok(Mechanism::Admission(Box::new(move || {
                Box::new(build(path, &settings).expect("it has been built for these before"))
            })))
        });
        self.controls.push((Entry { name, description, build }, Kind::Admission));
        self
    }

    /// Adds a setting.
    pub fn setting<T: FromStr<Err: Display> + Display>(mut self, setting: Setting<T>) -> Self {
        self.keys.push(setting.erased());
        self
    }

    /// Offers them in this process from now on. It can be done once.
    pub fn install(self) -> Result<(), InstallError> {
        let again = || InstallError("policies have been installed already".into());
        if INSTALLED.get().is_some() {
            return Err(again());
        }
        let own = self.routings.iter().map(|it| it.entry.name);
        check_names("routing", own, routings().map(|it| it.name))?;
        let own = self.schemes.iter().map(|it| it.name);
        check_names("queueing scheme", own, queueing_schemes().map(|it| it.0))?;
        let own = self.controls.iter().map(|it| it.0.name);
        check_names("congestion policy", own, congestion_policies().map(|it| it.0))?;
        let taken = || Settings::keys().map(|it| it.0);
        check_names("setting", self.keys.iter().map(|it| it.name), taken())?;
        if let Some(it) = self.routings.iter().find(|it| it.families.is_empty()) {
            return Err(InstallError(format!("routing `{}` is for no topology", it.entry.name)));
        }
        for &OwnKey { name, default, read, .. } in &self.keys {
            // A machine file could not hold a key that is also a table.
            let is_section =
                |it| !["", "preset", "trace"].contains(&it) && taken().all(|key| key != it);
            if !name.split_once('.').is_some_and(|(section, rest)| {
                is_section(section) && !rest.is_empty() && !rest.contains('.')
            }) {
                return Err(InstallError(format!(
                    "the setting `{name}` needs a section and a name, as in `detour.bias`"
                )));
            }
            read(default)
                .map_err(|cause| InstallError(format!("the default of {name}: {cause}")))?;
        }
        INSTALLED.set(self).map_err(|_| again())
    }

    pub(crate) fn routing_called(&self, name: Option<&str>) -> Option<&OwnRouting> {
        self.routings.iter().find(|it| Some(it.entry.name) == name)
    }

    pub(crate) fn build_scheme(
        &self,
        name: &str,
        machine: &Machine,
    ) -> Built<Arc<dyn QueueingScheme>> {
        let entry = self.schemes.iter().find(|it| it.name == name).expect("the name was checked");
        (entry.build)(machine).map_err(|cause| format!("queueing `{name}`: {cause}"))
    }

    fn congestion_called(&self, name: &str) -> &(Entry<BuildControl>, Kind) {
        self.controls.iter().find(|it| it.0.name == name).expect("the name was checked")
    }

    pub(crate) fn kind_of(&self, congestion: &str) -> Kind {
        self.congestion_called(congestion).1
    }

    pub(crate) fn build_congestion(
        &self,
        name: &str,
        path: Path,
        settings: &Settings,
    ) -> Built<Mechanism> {
        let (entry, _) = self.congestion_called(name);
        (entry.build)(path, settings).map_err(|cause| format!("congestion `{name}`: {cause}"))
    }
}

fn check_names<'a>(
    kind: &str,
    own: impl Iterator<Item = &'a str>,
    taken: impl Iterator<Item = &'a str>,
) -> Result<(), InstallError> {
    let mut taken: HashSet<_> = taken.chain(["", "all", "auto", "none"]).collect();
    for name in own {
        if !name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)) {
            return Err(InstallError(format!(
                "the {kind} {name:?} needs a name of letters, digits, `-` and `_`"
            )));
        }
        if !taken.insert(name) {
            return Err(InstallError(format!(
                "a {kind} cannot be called `{name}`, which is taken"
            )));
        }
    }
    Ok(())
}

/// The policies of this process, which may be none.
pub(crate) fn installed() -> &'static Policies {
    static NONE: OnceLock<Policies> = OnceLock::new();
    INSTALLED.get().unwrap_or_else(|| NONE.get_or_init(Policies::default))
}

/// Every queueing scheme's name and description, with those that are installed.
pub fn queueing_schemes() -> impl Iterator<Item = (&'static str, &'static str)> {
    let own = installed().schemes.iter().map(|it| (it.name, it.description));
    Queueing::ALL.iter().map(|it| (it.name(), it.description())).chain(own)
}

/// Every congestion policy's name and description, with those that are installed.
pub fn congestion_policies() -> impl Iterator<Item = (&'static str, &'static str)> {
    let own = installed().controls.iter().map(|(it, _)| (it.name, it.description));
    Congestion::ALL.iter().map(|it| (it.name(), it.description())).chain(own)
}

/// The policy that a setting names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Named<T> {
    BuiltIn(T),
    Installed(&'static str),
}

impl<T> Named<T> {
    pub(crate) fn built_in(self) -> Option<T> {
        if let Self::BuiltIn(policy) = self { Some(policy) } else { None }
    }
}

impl<T: FromStr> Named<T> {
    fn among(
        kind: &'static str,
        name: &str,
        all: impl Iterator<Item = (&'static str, &'static str)>,
    ) -> Result<Self, UnknownName> {
        name.parse().map(Self::BuiltIn).or_else(|_| {
            let names: Vec<_> = all.map(|it| it.0).collect();
            let own = names.iter().find(|&&it| it == name).map(|&it| Self::Installed(it));
            own.ok_or_else(|| UnknownName::new(kind, name, names))
        })
    }
}

impl FromStr for Named<Queueing> {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Self::among("queueing scheme", name, queueing_schemes())
    }
}

impl FromStr for Named<Congestion> {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Self::among("congestion policy", name, congestion_policies())
    }
}

impl<T: PartialEq> PartialEq<T> for Named<T> {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        matches!(self, Self::BuiltIn(policy) if policy == other)
    }
}

impl<T: Display> Display for Named<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(policy) => policy.fmt(f),
            Self::Installed(name) => f.write_str(name),
        }
    }
}
