//! The peers of the network tests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Answers every request with "hello", and keeps the requests' heads. It can also act as an upstream proxy.
pub struct Site {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub fn start() -> Site {
        let (listener, port) = listen();
        let heads = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&heads);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let log = Arc::clone(&log);
                thread::spawn(move || answer(&stream, &log));
            }
        });
        Site { port, heads }
    }

    pub fn host(&self) -> String {
        format!("localhost:{}", self.port)
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn answer(mut stream: &TcpStream, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let rest = if head.starts_with("CONNECT") {
            "\r\n"
        } else {
            "Content-Length: 5\r\n\r\nhello"
        };
        log.lock().unwrap().push(head);
        stream.write_all(format!("HTTP/1.1 200 OK\r\n{rest}").as_bytes())?;
    }
}

pub fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A port to publish on. It lies below those that the kernel hands out, so no other test takes it by chance.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let candidates = (0..100).map(|_| {
        20_000 + (std::process::id() % 600) as u16 * 20 + TAKEN.fetch_add(1, Ordering::Relaxed)
    });
    // Bound without listening and with SO_REUSEADDR, the probe blocks nobody while another test's fork holds a copy.
    candidates
        .into_iter()
        .find(|&port| can_bind(port))
        .expect("a free port")
}

fn can_bind(port: u16) -> bool {
    use nix::sys::socket::{
        AddressFamily, SockFlag, SockType, SockaddrIn, bind, setsockopt, socket, sockopt,
    };
    let probe = socket(
        AddressFamily::Inet,
        SockType::Stream,
        SockFlag::SOCK_CLOEXEC,
        None,
    )
    .unwrap();
    setsockopt(&probe, sockopt::ReuseAddr, &true).unwrap();
    bind(
        std::os::fd::AsRawFd::as_raw_fd(&probe),
        &SockaddrIn::new(127, 0, 0, 1, port),
    )
    .is_ok()
}

pub fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(120)))
        .unwrap();
    stream
}

/// Reads to the end, and only then answers in upper case: it works only if a half-close gets through.
pub fn shout(mut stream: impl Read + Write) {
    let text = io::read_to_string(&mut stream).unwrap();
    stream.write_all(text.to_uppercase().as_bytes()).unwrap();
}
