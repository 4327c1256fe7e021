//! Locks and conditions: on every node, and decided with the commit.

use super::*;
use crate::harness::Cluster;

#[tokio::test]
async fn office_keeps_its_token_through_a_refresh_and_every_node_sees_its_lock_until_it_expires() {
    let cluster = Cluster::of(3).await;
    let ann = Dav::add(&cluster[0], "ann").await;
    let mut nodes = Vec::new();
    for node in &cluster.nodes {
        nodes.push(Dav::of(node, "ann", &ann.token).await);
    }
    ann.put("report", "draft").await;
    expect(207, ann.set("report", "<colour>red</colour>").await);
    let token = ann.lock("report", &[("timeout", "Second-999999")]).await;
    let (held, shown) =
        (format!("({token})"), format!("<D:href>{}</D:href>", &token[1..token.len() - 1]));
    for node in &nodes {
        expect(423, node.send("PUT", "report", &[], "theirs").await);
        expect(423, node.try_lock("report", &[]).await);
        let seen = node.look("report").await;
        assert_eq!(each(&seen, "locktoken"), [&*shown]);
        assert!(each(&seen, "timeout")[0]["Second-".len()..].parse::<u32>().unwrap() <= 3600);
        assert!(seen.text().contains("a &lt;test&gt;"));
        assert_eq!(node.colour("report").await.unwrap(), "red");
        let refreshed = expect(200, node.send("LOCK", "report", &[("if", &held)], "").await);
        assert_eq!(each(&refreshed, "locktoken"), [&*shown]);
        expect(204, node.send("PUT", "report", &[("if", &held)], "mine").await);
    }

    expect(
        200,
        nodes[1].send("LOCK", "report", &[("if", &held), ("timeout", "Second-1")], "").await,
    );
    for node in &nodes {
        let is_free = async || each(&node.look("report").await, "locktoken").is_empty();
        wait_until("the lock to expire", is_free).await;
    }
    expect(412, nodes[2].send("LOCK", "report", &[("if", &held)], "").await);
    expect(204, nodes[2].send("PUT", "report", &[], "theirs").await);

    let racing = nodes.iter().cycle().take(9).map(|node| node.try_lock("contested", &[]));
    let mut statuses =
        Vec::from_iter(futures::future::join_all(racing).await.iter().map(|it| it.status));
    statuses.sort();
    assert_eq!(statuses, [201, 423, 423, 423, 423, 423, 423, 423, 423]);
    cluster.assert_replicas_agree().await;
}

#[tokio::test]
async fn a_lock_or_an_edit_that_comes_during_an_upload_stops_it() {
    let (server, ann) = start().await;
    let tag = ann.put("file", "first").await;
    let begin = async |condition: &str| {
        let head = format!("Content-Length: {MIB}\r\nExpect: 100-continue{condition}");
        let mut socket = ann.begin(&server, "PUT /dav/file", &head).await;
        (status(&mut socket).await, socket)
    };
    let finish = async |(first, mut socket): (u16, TcpStream)| {
        assert_eq!(first, 100);
        socket.write_all(&noise(1, MIB)).await.unwrap();
        status(&mut socket).await
    };
    let if_match = format!("\r\nIf-Match: {tag}");
    let uploads = [begin(&if_match).await, begin(&format!("\r\nIf: ([{tag}])")).await];
    let unconditional = begin("").await;
    ann.put("file", "second").await;
    for upload in uploads {
        assert_eq!(finish(upload).await, 412);
    }
    ann.lock("file", &[]).await;
    assert_eq!(finish(unconditional).await, 423);
    assert_eq!(ann.history("file").await, ["second", "first"]);

    // Now that it is known, no byte is asked for.
    assert_eq!((begin(&if_match).await.0, begin("").await.0), (412, 423));
}

#[tokio::test]
async fn conditions_guard_every_method() {
    let (_server, ann) = start().await;
    let old = ann.put("file", "first").await;
    let new = ann.put("file", "second").await;
    let long_ago = ("if-unmodified-since", "Sat, 03 Feb 2001 04:05:06 GMT");
    for stale in [("if-match", &*old), ("if", &format!("([{old}])")), long_ago] {
        for method in ["GET", "PUT", "DELETE", "MOVE", "COPY"] {
            expect(412, ann.carry(method, "file", "other", &[stale]).await);
        }
    }
    expect(201, ann.send("PUT", "other", &[("if", &format!("</dav/file> ([{new}])"))], "").await);
    expect(204, ann.send("DELETE", "file", &[("if-match", &new)], "").await);
}

#[tokio::test]
async fn a_lock_guards_the_folders_above_it_and_ends_with_its_entry() {
    let (_server, ann) = start().await;
    ann.commit(json!([{"op": "put", "path": "a/b/file", "chunks": []}])).await;
    let held = format!("</dav/a/b/file> ({})", ann.lock("a/b/file", &[]).await);
    expect(423, ann.send("DELETE", "a", &[], "").await);
    expect(423, ann.carry("MOVE", "a", "z", &[]).await);
    expect(423, ann.try_lock("a", &[]).await);
    expect(201, ann.carry("MOVE", "a", "z", &[("if", &held)]).await);
    ann.put("z/b/file", "free").await;

    // A shallow lock keeps a folder's names, and not what they hold.
    ann.lock("z/b", &[("depth", "0")]).await;
    ann.put("z/b/file", "still free").await;
    expect(423, ann.send("PUT", "z/b/new", &[], "").await);
    expect(423, ann.send("DELETE", "z/b/file", &[], "").await);

    // A device is not held up, and what it deletes leaves no lock at its name.
    ann.commit(json!([{"op": "delete", "path": "z/b"}])).await;
    ann.mkcol("z/b").await;
    ann.put("z/b/new", "").await;
    expect(204, ann.send("DELETE", "z", &[], "").await);

    ann.put("saved", "old").await;
    ann.put("temporary", "new").await;
    let held = format!("({})", ann.lock("saved", &[]).await);
    expect(423, ann.carry("MOVE", "temporary", "saved", &[]).await);
    expect(204, ann.carry("MOVE", "temporary", "saved", &[("if", &held)]).await);
    expect(423, ann.send("PUT", "saved", &[], "").await);
}
