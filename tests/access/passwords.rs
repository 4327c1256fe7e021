use super::*;

#[tokio::test]
async fn a_password_is_set_used_changed_and_reset_from_the_command_line() {
    let server = Server::start().await;
    let (admin, laptop) = (server.device(), Device::default());
    let add = ["admin", "user", "add", "Ann", "--password"];
    admin.run_with_stdin(&add, "short\n").await.failed_with("8 to 1024 characters");
    let misspelt = json!({"name": "Ann", "pasword": PASSWORD});
    server.api().post("/v1/admin/users", misspelt).await.problem(400, "invalid_request");
    let first = admin.run_with_stdin(&add, "with spaces \n").await.ok();
    let first = User::of(&server, first.trim()).await;

    let login = ["login", server.url(), "--user", " ann", "--device", "laptop"];
    laptop.run_with_stdin(&login, "with spaces").await.failed_with("password is wrong");
    let said = laptop.run_with_stdin(&login, "\u{feff}with spaces \r\n\r\n").await.ok();
    assert!(said.contains("as Ann"), "{said}");
    assert!(laptop.ok(&["token", "list"]).await.ends_with("laptop (this one)\n"));

    let change = ["password", "--revoke-tokens"];
    laptop.run_with_stdin(&change, "a guess\nsecond one\n").await.failed_with("is wrong");
    assert!(first.works().await);
    laptop.run_with_stdin(&change, "with spaces \nsecond one\n").await.ok();
    assert!(!first.works().await);
    sign_in(&server, "ann", "with spaces ").await.problem(401, "unauthorized");
    sign_in(&server, "ann", "second one").await.ok();

    admin.run_with_stdin(&["admin", "user", "password", "ann"], "third one").await.ok();
    laptop.ok(&["ls"]).await;
    let reset = ["admin", "user", "password", "ann", "--revoke-tokens"];
    admin.run_with_stdin(&reset, "fourth one").await.ok();
    laptop.run(&["ls"]).await.failed_with("tidemark login");
    laptop.run_with_stdin(&login, "fourth one").await.ok();

    admin.run_with_stdin(&["password"], "the admin's first\n").await.ok();
    sign_in(&server, "admin", "the admin's first").await.ok();
    assert!(!server.log().contains("second one"));
}

#[tokio::test]
async fn a_failed_sign_in_says_nothing_of_who_exists() {
    let server = Server::start().await;
    for name in ["ann", "off", "gone"] {
        User::with_password(&server, name).await;
    }
    server.api().post("/v1/admin/users/off/disable", json!({})).await.ok();
    server.api().delete("/v1/admin/users/gone").await.ok();

    let wrong = sign_in(&server, "ann", "not the password").await.problem(401, "unauthorized");
    for name in ["nobody", "admin", "off", "gone", "", ":deleted"] {
        assert_eq!(sign_in(&server, name, PASSWORD).await.problem(401, "unauthorized"), wrong);
    }
}

/// Gives how many guesses were looked at. `from` gives the address of each.
async fn guess_until_limited(api: &Api, name: &str, from: impl Fn(usize) -> String) -> usize {
    for guess in 0..200 {
        let reply = sign_in_from(api, &from(guess), name, "a wrong guess").await;
        if reply.status != 401 {
            let problem = reply.problem(429, "rate_limited");
            assert_eq!(reply.header("retry-after").unwrap(), problem["retryAfter"].to_string());
            assert!(problem["retryAfter"].as_u64().unwrap() <= 12);
            return guess;
        }
    }
    panic!("guessing was never limited");
}

#[tokio::test]
async fn guessing_is_limited_whether_or_not_the_name_exists_and_whatever_the_client_claims() {
    let server = Server::start().await;
    let ann = User::with_password(&server, "ann").await;
    for name in ["ann", "nobody"] {
        let looked_at = guess_until_limited(&ann.api, name, |guess| format!("192.0.2.{guess}"));
        assert!((10..30).contains(&looked_at.await));
    }
    assert!(ann.works().await);
}

#[tokio::test]
async fn behind_a_proxy_guessers_are_told_apart_and_do_not_lock_the_owner_out() {
    let server = Server::builder().env("TIDEMARK_TLS", "proxy").start().await;
    let api = User::with_password(&server, "ann").await.api;
    // One subscriber, who varies the case, the part of the header that is theirs, and their address.
    let varied = |guess| format!("192.0.2.{guess}, 2001:db8:0:{guess:x}::1");
    assert!((10..30).contains(&guess_until_limited(&api, " ANN", varied).await));
    sign_in_from(&api, "198.51.100.1", "ann", PASSWORD).await.ok();

    // Enough of them use up the name's own allowance, and then get only their first tries.
    let mut guesser = 0;
    while guess_until_limited(&api, "ann", |_| format!("203.0.113.{guesser}")).await >= 10 {
        guesser += 1;
        assert!(guesser < 20, "the name was never limited");
    }
    sign_in_from(&api, "198.51.100.2", "ann", PASSWORD).await.ok();
}

#[tokio::test]
async fn one_address_cannot_try_name_after_name() {
    let server = Server::start().await;
    let names = Vec::from_iter((0..150).map(|number| format!("name{number}")));
    let tries = names.iter().map(|name| sign_in(&server, name, "a wrong guess"));
    let replies = futures::future::join_all(tries).await;
    assert!(replies.iter().all(|reply| [401, 429, 503].contains(&reply.status)));
    assert!(replies.iter().any(|reply| reply.status == 429));
}
