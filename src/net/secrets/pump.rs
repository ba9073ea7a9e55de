//! Moves an intercepted connection's bytes both ways on one thread. Neither side is read while the other is behind.

use std::io::{self, ErrorKind, Read, Write};

use nix::errno::Errno;
use nix::poll::PollFlags;
use rustls::Connection;

use super::exchange::{Exchange, Refusal};
use crate::net::proxy::response::{BAD_GATEWAY, error_page};
use crate::net::transport::dial::CONNECT_TIMEOUT;
use crate::net::transport::pump::IDLE_LIMIT;
use crate::net::transport::socket::Socket;
use crate::net::transport::stop::{Deadline, StopSignal};
use crate::settings::network::NetHost;

const BUFFER_BYTES: usize = 128 << 10;

pub(super) struct Peer {
    socket: Socket,
    tls: Option<Connection>,
    /// For the socket, and how much of it has gone.
    outgoing: Vec<u8>,
    sent: usize,
    has_closed: bool,
}

impl Peer {
    pub(super) fn new(socket: Socket, mut tls: Option<Connection>) -> Self {
        tls.iter_mut().for_each(|tls| tls.set_buffer_limit(None));
        Self {
            socket,
            tls,
            outgoing: Vec::new(),
            sent: 0,
            has_closed: false,
        }
    }

    /// Puts what has arrived in `plain`, and tells whether anything did.
    fn receive(&mut self, buffer: &mut [u8], plain: &mut Vec<u8>) -> io::Result<bool> {
        plain.clear();
        let ahead = std::mem::take(&mut self.socket.read_ahead);
        let mut bytes = match ahead.is_empty().then(|| self.socket.receive(buffer)) {
            None => &ahead[..],
            Some(Err(Errno::EAGAIN)) => return Ok(false),
            Some(length) => &buffer[..length?],
        };
        self.has_closed = bytes.is_empty();
        let Some(tls) = &mut self.tls else {
            plain.extend_from_slice(bytes);
            return Ok(true);
        };
        while !bytes.is_empty() && !self.has_closed {
            tls.read_tls(&mut bytes)?;
            let state = tls.process_new_packets().map_err(io::Error::other)?;
            let start = plain.len();
            plain.resize(start + state.plaintext_bytes_to_read(), 0);
            tls.reader().read_exact(&mut plain[start..])?;
            self.has_closed = state.peer_has_closed();
        }
        Ok(true)
    }

    /// TLS keeps it back until the peer's certificate has been verified.
    fn send(&mut self, plain: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => tls.writer().write_all(plain)?,
            None => self.outgoing.extend_from_slice(plain),
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.outgoing)?;
        }
        while self.is_behind() {
            match self.socket.send(&self.outgoing[self.sent..]) {
                Err(Errno::EAGAIN) => return Ok(()),
                length => self.sent += length?,
            }
        }
        self.outgoing.clear();
        self.sent = 0;
        Ok(())
    }

    fn is_behind(&self) -> bool {
        self.sent < self.outgoing.len()
    }

    fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    fn close(mut self, last: &[u8], stop: &StopSignal) -> io::Result<()> {
        self.send(last)?;
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
        self.flush()?;
        self.socket
            .send_and_close(&self.outgoing[self.sent..], Deadline::new(stop, IDLE_LIMIT))
    }
}

pub(super) fn run(
    mut client: Peer,
    mut server: Peer,
    mut exchange: Exchange<'_>,
    stop: &StopSignal,
) -> io::Result<()> {
    let mut last = Vec::new();
    match transfer(&mut client, &mut server, &mut exchange, stop) {
        Ok(()) => exchange.finish_response(&mut last),
        Err(cause) if exchange.is_between_responses() => {
            let status = if cause.kind() == ErrorKind::InvalidInput {
                "421 Misdirected Request"
            } else {
                BAD_GATEWAY
            };
            last = error_page(
                status,
                format!("the request to {} was stopped: {cause}", exchange.target),
            );
        }
        // Without a closing alert the client sees that the response was cut.
        Err(cause) => return Err(cause),
    }
    drop(server);
    // The client can be told only once its own handshake is done.
    let (deadline, mut buffer) = (Deadline::new(stop, CONNECT_TIMEOUT), vec![0; 4096]);
    while client.is_handshaking() && !client.has_closed {
        client.flush()?;
        if !client.receive(&mut buffer, &mut Vec::new())? {
            deadline.wait(vec![client.socket.poll_for(PollFlags::POLLIN)], None)?;
        }
    }
    client.close(&last, stop)
}

fn refused(refusal: Refusal) -> io::Error {
    io::Error::new(
        if matches!(refusal, Refusal::OtherHost(_)) {
            ErrorKind::InvalidInput
        } else {
            ErrorKind::InvalidData
        },
        refusal,
    )
}

/// Returns when the server has closed.
fn transfer(
    client: &mut Peer,
    server: &mut Peer,
    exchange: &mut Exchange<'_>,
    stop: &StopSignal,
) -> io::Result<()> {
    let (mut buffer, mut plain, mut output) = (vec![0; BUFFER_BYTES], Vec::new(), Vec::new());
    let mut deadline = Deadline::new(stop, IDLE_LIMIT);
    while !server.has_closed {
        deadline.check()?;
        client.flush()?;
        // A server that answers early may stop reading. Its answer still has to be passed on.
        if server.flush().is_err() {
            (server.sent, client.has_closed) = (server.outgoing.len(), true);
        }
        if client.has_closed && !server.is_behind() && !server.is_handshaking() {
            server.socket.shutdown_write();
        }
        let reads_client = !client.has_closed
            && !server.is_behind()
            && (client.is_handshaking() || !server.is_handshaking());
        let mut has_moved = reads_client && client.receive(&mut buffer, &mut plain)?;
        if has_moved && !plain.is_empty() {
            check_name(client, exchange)?;
            output.clear();
            exchange
                .feed_request(&plain, &mut output)
                .map_err(refused)?;
            // The next round's flush meets the same failure.
            let _ = server.send(&output);
        }
        let reads_server = !client.is_behind();
        if reads_server && server.receive(&mut buffer, &mut plain)? {
            has_moved = true;
            output.clear();
            exchange
                .feed_response(&plain, &mut output)
                .map_err(refused)?;
            client.send(&output)?;
        }
        if has_moved {
            deadline = Deadline::new(stop, IDLE_LIMIT);
            continue;
        }
        let waits = [(&*client, reads_client), (&*server, reads_server)]
            .into_iter()
            .filter_map(|(peer, reads)| {
                let mut events = PollFlags::empty();
                events.set(PollFlags::POLLIN, reads);
                events.set(PollFlags::POLLOUT, peer.is_behind());
                (!events.is_empty()).then(|| peer.socket.poll_for(events))
            });
        deadline.wait(waits.collect(), None)?;
    }
    Ok(())
}

/// A client sends no TLS name for an address.
fn check_name(client: &Peer, exchange: &Exchange<'_>) -> io::Result<()> {
    let Some(Connection::Server(tls)) = &client.tls else {
        return Ok(());
    };
    match (
        tls.server_name().and_then(NetHost::parse),
        &exchange.target.host,
    ) {
        (None, NetHost::Address(_)) => Ok(()),
        (Some(name), host) if name == *host => Ok(()),
        _ => Err(refused(Refusal::OtherHost(exchange.target.clone()))),
    }
}
