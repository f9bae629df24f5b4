//! What must still work.

use std::{fs, os::unix::fs::MetadataExt as _};

use super::Shell;

const WRITE_PNG: &str = r#"python3 - <<'END'
import multiprocessing, socket, struct, zlib
def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
open("dot.png", "wb").write(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b""))
multiprocessing.Lock()
server = socket.create_server(("localhost", 0))
socket.create_connection(server.getsockname())
print("own loopback works")
END"#;

pub(super) async fn ordinary_work_succeeds(shell: &Shell) {
    let root = shell.chancery.root();
    let pipes =
        "printf 'b\\na\\nb\\n' | sort | uniq -c | awk '{printf $1 $2}' > /dev/stdout; cat <(pwd); yes | head -1";
    shell.check(pipes, &[&format!("1a2b{}\ny\n", root.display())]).await;
    shell.check("git init -q repo && cd repo && touch new && git status --short", &["?? new"]).await;
    let compile = r#"echo 'int puts(const char *); int main() { puts("compiled"); }' > a.c && cc a.c && ./a.out"#;
    shell.check(compile, &["compiled\n"]).await;
    shell.check(WRITE_PNG, &["own loopback works"]).await;
    let png = root.join("dot.png");
    assert!(fs::read(&png).unwrap().starts_with(b"\x89PNG"));
    assert_eq!(fs::metadata(png).unwrap().uid(), fs::metadata(root).unwrap().uid());
}
