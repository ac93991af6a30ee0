//! Follows a command into a container. An engine starts it outside the tree, so it is known by a
//! ticket at the end of its arguments.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, anyhow};
use aya::maps::{self, MapData};
use bytemuck::must_cast;
use observer_common::{Header, Member, Ticket};
use observer_core::{
    name::Name,
    path,
    record::{Action, Actor, Body, Cause, Effect, Gap, Mark},
};

use super::{
    event::Event,
    member::{MemberWords, Tree, kernel_mark},
    mounts::Container,
};
use crate::system::process;

struct Invitation {
    tree: Tree,
    mark: Mark,
    /// An engine's client passes the ticket on; this program is the one that is meant.
    program: Name,
}

pub struct Containers {
    invited: maps::HashMap<MapData, Ticket, MemberWords>,
    invitations: HashMap<Ticket, Invitation>,
    /// The containers, by tree and mount namespace.
    known: HashMap<(Tree, u32), Arc<Container>>,
}

impl Containers {
    pub(super) fn new(invited: maps::HashMap<MapData, Ticket, MemberWords>) -> Self {
        Self { invited, invitations: HashMap::new(), known: HashMap::new() }
    }

    pub fn invite(&mut self, tree: Tree, mark: Mark, program: Name) -> Result<Ticket> {
        let random =
            getrandom::u64().map_err(|error| anyhow!("no source of randomness: {error}"))?;
        let ticket = format!("{random:016x}").as_bytes().try_into()?;
        let member = Member { mark: kernel_mark(Some(mark)), tree, ..Member::default() };
        self.invited
            .insert(ticket, must_cast::<_, MemberWords>(member), 0)
            .context("too many tickets are out")?;
        self.invitations.insert(ticket, Invitation { tree, mark, program });
        Ok(ticket)
    }

    /// Withdraws a ticket. Returns true if the ticket's command never came.
    pub fn withdraw(&mut self, ticket: &Ticket) -> bool {
        self.invited.remove(ticket).ok();
        self.invitations.remove(ticket).is_some()
    }

    pub fn any(&self, tree: Tree) -> Option<Arc<Container>> {
        self.known.iter().find(|((own, _), _)| *own == tree).map(|(_, container)| container.clone())
    }

    pub fn forget_ended(&mut self, is_open: impl Fn(Tree) -> bool) {
        self.known.retain(|&(tree, namespace), container| {
            is_open(tree) && process::mount_namespace(container.holder) == Some(namespace)
        });
    }

    /// Notes the container that an effect happened in. Returns the records that must come before it.
    pub(super) fn place(&mut self, header: &Header, event: &mut Event) -> Vec<Body> {
        let Body::Effect(effect) = &event.record.1 else { return Vec::new() };
        let earlier = self.redeem(header, effect).unwrap_or_default();
        event.container = self.known.get(&(header.member.tree, header.mounts)).cloned();
        earlier
    }

    fn redeem(&mut self, header: &Header, effect: &Effect) -> Option<Vec<Body>> {
        let Action::Exec(exec) = &effect.action else { return None };
        let (tree, ticket) = (header.member.tree, exec.argv.last()?.last_chunk()?);
        let is_meant = |invitation: &&Invitation| {
            invitation.tree == tree
                && path::file_name(&exec.argv[0]) == &*invitation.program
                && effect.actor.mark.is_some_and(|mark| {
                    (mark.agent, mark.thread) == (invitation.mark.agent, invitation.mark.thread)
                })
        };
        let agent = self.invitations.get(ticket).filter(is_meant)?.mark.agent;
        self.withdraw(ticket);
        let child = Actor { image: effect.actor.image.wrapping_sub(1), ..effect.actor };
        let mut records = vec![Body::Fork { child, parent: agent }];
        let is_new = process::mount_namespace(agent) != Some(header.mounts)
            && !self.known.contains_key(&(tree, header.mounts));
        if is_new {
            match Container::find(header.mounts, agent) {
                Some(container) => _ = self.known.insert((tree, header.mounts), container.into()),
                None => records.push(Body::Gap(Gap::new(
                    Cause::UnresolvedPath,
                    "a container's mounts could not be read, so its paths were taken for this machine's",
                ))),
            }
        }
        Some(records)
    }
}
