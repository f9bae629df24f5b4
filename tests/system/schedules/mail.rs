//! Mail, through aiosmtpd and Dovecot.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt as _, path::PathBuf, process::Command};

use chancery_tests::{Daemon, Host, project, python, run, until};
use schemas::schedules::DeliveryStatus;
use tempfile::TempDir;

use super::{deliveries::delivered, *};

const SEND: &str = "
import email.message, smtplib, ssl, sys
host, authority, sender, text = sys.argv[1:]
message = email.message.EmailMessage()
message['From'], message['To'], message['Subject'] = sender, 'desk@example.org', 'Grüße'
message.set_content(text, charset='iso-8859-1', cte='base64')
message.add_attachment(bytes(600_000), 'application', 'pdf', filename='scan.pdf')
with smtplib.SMTP(host, 2525) as server:
    server.starttls(context=ssl.create_default_context(cafile=authority))
    server.send_message(message)";

/// An SMTP server that needs STARTTLS, and puts every message into one Maildir.
struct Post {
    servers: Vec<Daemon>,
    host: String,
    folder: TempDir,
    _reservation: TcpListener,
}

impl Post {
    async fn start() -> Self {
        let ((host, _reservation), folder) = (Host::reserve(), TempDir::new().unwrap());
        let made = rcgen::generate_simple_self_signed([host.ip.to_string()]).unwrap();
        let mut post = Self { servers: Vec::new(), host: host.ip.to_string(), folder, _reservation };
        fs::write(post.file("cert.pem"), made.cert.pem()).unwrap();
        fs::write(post.file("key.pem"), made.signing_key.serialize_pem()).unwrap();
        let mut smtp = Command::new(python());
        smtp.args([
            "-m",
            "aiosmtpd",
            "-n",
            "-l",
            &format!("{}:2525", post.host),
            "--tlscert",
            "cert.pem",
            "--tlskey",
            "key.pem",
        ]);
        smtp.args(["-c", "aiosmtpd.handlers.Mailbox", "Maildir"]);
        post.serve("smtp", smtp, 2525).await;
        post
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    async fn serve(&mut self, name: &str, mut command: Command, port: u16) {
        command.current_dir(self.folder.path());
        let server = Daemon::new(name, command, self.folder.path());
        server.start();
        self.servers.push(server);
        until(name, || std::net::TcpStream::connect((self.host.as_str(), port)).is_ok()).await;
    }

    /// Dovecot serves no mail as root, so it needs root to become someone else.
    async fn serve_imap(&mut self) {
        assert!(Command::new(project().join("tests/mail-env")).status().unwrap().success());
        let (top, host) = (self.folder.path().display(), &self.host);
        let configuration = format!(
            "base_dir = {top}/run\nstate_dir = {top}/run\nlog_path = /dev/stderr\nprotocols = imap\nlisten = {host}\n\
             ssl = required\nssl_cert = <{top}/cert.pem\nssl_key = <{top}/key.pem\nmail_location = maildir:{top}/Maildir\n\
             passdb {{\n driver = static\n args = password=a-password\n}}\n\
             userdb {{\n driver = static\n args = uid=nobody gid=nogroup home={top}/Maildir\n}}\n\
             service imap-login {{\n inet_listener imap {{\n port = 2143\n }}\n inet_listener imaps {{\n port = 2993\n }}\n}}\n"
        );
        fs::write(self.file("dovecot.conf"), configuration).unwrap();
        fs::set_permissions(self.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let mut dovecot = Command::new("/usr/sbin/dovecot");
        dovecot.arg("-F").arg("-c").arg(self.file("dovecot.conf"));
        self.serve("dovecot", dovecot, 2993).await;
    }

    fn open_to_dovecot(&self) {
        assert!(Command::new("chown").args(["-R", "nobody"]).arg(self.file("Maildir")).output().is_ok());
    }

    fn settings(&self, table: &str, port: u16, security: &str) -> String {
        format!(
            "[{table}]\nhost = '{}'\nport = {port}\nsecurity = '{security}'\nca_file = {:?}\n",
            self.host,
            self.file("cert.pem")
        )
    }

    fn smtp(&self) -> String {
        self.settings("smtp", 2525, "starttls")
            + "from = 'Chancery <bot@example.org>'\nrecipients = ['*@example.org']\n"
    }

    async fn send(&self, sender: &str, text: &str) {
        let mut command = tokio::process::Command::new(python());
        run(command.args(["-c", SEND, &self.host]).arg(self.file("cert.pem")).args([sender, text]), b"").await.ok();
        self.open_to_dovecot();
    }
}

#[tokio::test]
async fn a_result_is_mailed_to_a_listed_recipient_and_its_title_stays_one_header() {
    let post = Post::start().await;
    let chancery = installation().toml(&post.smtp()).start().await;
    let to = |address| json!({"prompt": "Say All well", "name": "Daily\r\nBcc: b@example.com", "at": NEVER, "deliver": [{"type": "email", "address": address}]});
    assert!(
        chancery
            .post("/v1/schedules", to("a@example.com"))
            .await
            .problem(400, "invalid_request")
            .contains("smtp.recipients")
    );
    let run = run_now(&chancery, &add(&chancery, to("Ada@Example.org")).await).await;
    assert_eq!(delivered(&chancery, &run).await.error, None);
    let message =
        fs::read_to_string(fs::read_dir(post.file("Maildir/new")).unwrap().next().unwrap().unwrap().path()).unwrap();
    for words in
        ["Subject: Daily Bcc: b@example.com\n", "X-RcptTo: Ada@Example.org\n", "Auto-Submitted", "\n\nAll well"]
    {
        assert!(message.contains(words), "{message}");
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn new_mail_from_a_listed_sender_makes_one_run_and_its_own_result_makes_none() {
    let mut post = Post::start().await;
    post.send("ada@example.org", "From before").await;
    post.serve_imap().await;
    let mailbox = |name: &str, port, security, variable| {
        post.settings(&format!("mailboxes.{name}"), port, security)
            + &format!("user = 'desk'\npassword_env = '{variable}'\n")
    };
    let boxes = mailbox("tls", 2993, "tls", "RIGHT")
        + &mailbox("starttls", 2143, "starttls", "RIGHT")
        + &mailbox("wrong", 2993, "tls", "WRONG");
    let mut chancery =
        installation().toml(&(post.smtp() + &boxes)).env("RIGHT", "a-password").env("WRONG", "another").start().await;
    let watch = |mailbox| json!({"prompt": "Answer", "trigger": {"type": "email", "mailbox": mailbox, "senders": ["*@example.org"]}, "every_seconds": 1});
    chancery.hire("Member", "member").await.post("/v1/schedules", watch("tls")).await.problem(403, "forbidden");
    chancery.found("Acme").await.post("/v1/schedules", watch("tls")).await.problem(400, "invalid_request");
    let schedules = [add(&chancery, watch("tls")).await, add(&chancery, watch("starttls")).await];
    chancery
        .patch(&path(&schedules[0], ""), json!({"deliver": [{"type": "email", "address": "desk@example.org"}]}))
        .await
        .ok();
    for schedule in &schedules {
        assert_eq!(looked(&chancery, schedule).await.trouble, None);
    }
    chancery.stop().await;
    post.send("\"ada@example.org\" <eve@example.com>", "From a stranger").await;
    post.send("Ada <ADA@example.org>", "Bitte prüfen").await;
    chancery.start().await;
    let [run] = ended(&chancery, &schedules[0]).await;
    assert!(
        ["Subject: Grüße", "Bitte prüfen", "scan.pdf"].iter().all(|words| output(&run).contains(words)),
        "{run:#?}"
    );
    assert_eq!(delivered(&chancery, &run).await.status, DeliveryStatus::Delivered);
    post.open_to_dovecot();
    for schedule in &schedules {
        assert_eq!(looked(&chancery, schedule).await.trouble, None);
        ended::<1>(&chancery, schedule).await;
    }
    let [refused] = ended(&chancery, &add(&chancery, watch("wrong")).await).await;
    assert!(refused.reason.unwrap().contains("cannot sign in"));
}
