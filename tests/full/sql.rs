//! SQL against a real PostgreSQL, and SQL and gRPC against Google's in-memory Spanner.

use dofn_tests::*;

use crate::service::Service;

const DATABASE: &str = "projects/p/instances/i/databases/d";

impl Service {
    fn postgres(&self) -> Value {
        json!({"postgres": format!("postgres://postgres@{}/postgres", self.address)})
    }
}

/// Runs the guest's commands one after another.
fn statements(
    project: &Project,
    allow: Value,
    step: impl FnOnce(Step) -> Step,
    lines: &[impl std::fmt::Display],
) -> Run {
    let mut allow = allow;
    allow["env"] = json!(["GRANTED"]);
    project
        .through(step(do_fn("caller").with("allow", allow).with("concurrency", 1).catching()), lines)
        .env("GRANTED", "")
}

fn sql(project: &Project, connection: &Value, lines: &[&str]) -> Run {
    let lines: Vec<_> = lines.iter().map(|line| format!("sql {line}")).collect();
    statements(project, json!({"sql": {"accounts": connection}}), |step| step, &lines)
}

fn assert_failed_for(project: &Project, reasons: &[&str]) {
    let messages: Vec<_> = project.rejects().iter().map(|reject| reject["error"]["message"].to_string()).collect();
    let are_right = messages.iter().zip(reasons).all(|(message, reason)| message.contains(reason));
    assert!(are_right && messages.len() == reasons.len(), "{messages:#?}");
}

/// Both services start with the same table.
fn assert_looks_up(connection: &Value, column: &str, system: &str, emulator: &str) {
    let project = Project::new();
    let lines = ["acct-1", r#"{"account": "acct-2"}"#, "private-none", "x' OR '1' = '1", "\"acct-1\""].repeat(100);
    let step = do_fn("lookup").with("allow", json!({"sql": {"accounts": connection}}));
    let (outcome, spans) = project.through(step, &lines).env("SPANNER_EMULATOR_HOST", emulator).traced("always_on");
    outcome.prints(
        &["standard", "premium", "standard"]
            .repeat(100)
            .into_iter()
            .map(|it| json!({column: it}).to_string())
            .collect::<Vec<_>>(),
    );
    let process = "Read In > ProcessElement Step";
    assert_tree(
        &spans,
        &[
            ("Read In", 500),
            (process, 500),
            (&format!("{process} > SELECT"), 500),
            (&format!("{process} > Write Out"), 300),
        ],
    );
    let query = spans.iter().find(|span| span.name == "SELECT").unwrap();
    let statement = "SELECT Details FROM AccountTable WHERE AccountId = @id";
    assert_eq!(
        json!([query.kind, query.attributes["db.query.text"], query.attributes["db.system.name"]]),
        json!([3, statement, system])
    );
    assert!(!format!("{spans:?}").contains("private") && !format!("{spans:?}").contains("acct-"));
}

#[test]
fn postgresql_serves_lookups_types_changes_and_clear_errors() {
    let (service, project) = (Service::start("postgres", &[]), Project::new());
    let connection = service.postgres();
    assert_looks_up(&connection, "details", "postgresql", "");

    let outcome = sql(
        &project,
        &connection,
        &[
            "CREATE TABLE t (n int PRIMARY KEY, s text, b bytea, at timestamptz, j jsonb, r float8, ok boolean)",
            r#"INSERT INTO t VALUES (@n, @s, @bytes, @time, @j, @r, @ok) with {"n": "7", "s": "é'\"", "bytes": "hi", "time": 1500, "j": {"a": 1}, "r": 0.5, "ok": null}"#,
            r#"SELECT * FROM t WHERE n = ANY(@ns) AND s = ANY(@ss) AND j @> '{"a": 1}' with {"ns": [6, 7], "ss": ["\\", "é'\""]}"#,
            "SELECT -12345.60500::numeric a, 0.0001::numeric b, 1e10::numeric c, 'NaN'::numeric d, 0.1::real e, '-inf'::float8 f, 1 a",
            "SELECT '1999-12-31'::date d, '00112233-4455-6677-8899-aabbccddeeff'::uuid u, ARRAY[1, NULL] l, 9223372036854775807 n",
            "ALTER TABLE t DROP s, DROP b, DROP at, DROP j, DROP r",
            "SELECT * FROM t",
            "ALTER TABLE t DROP ok",
            "SELECT * FROM t",
            r#"SELECT * FROM t WHERE n = @n with {"n": "private-value"}"#,
            "INSERT INTO t VALUES (7)",
            "SELECT '1 day'::interval i",
            "BEGIN",
            "SELECT 1; DROP TABLE t",
            "SELECT generate_series(1, 100000000)",
            "DELETE FROM t",
        ],
    );
    outcome.succeeds().prints(&[
        "changed 0",
        "changed 1",
        r#"{"n":7,"s":"é'\"","b":"aGk=","at":"1970-01-01T00:00:00.0015Z","j":{"a": 1},"r":0.5,"ok":null}"#,
        r#"{"a":"-12345.60500","b":"0.0001","c":"10000000000","d":"NaN","e":0.1,"f":"-Infinity","_7":1}"#,
        r#"{"d":"1999-12-31","u":"00112233-4455-6677-8899-aabbccddeeff","l":[1,null],"n":9223372036854775807}"#,
        "changed 0",
        r#"{"n":7,"ok":null}"#,
        "changed 0",
        r#"{"n":7}"#,
        "changed 1",
    ]);
    assert_failed_for(
        &project,
        &[r#"integer: \"@n\""#, "duplicate key", "`::text`", "`BEGIN` is refused", "multiple commands", "reply_size"],
    );
}

#[test]
fn postgresql_has_few_connections_cancels_what_is_late_and_replaces_what_is_lost() {
    let (service, project) = (Service::start("postgres", &[]), Project::new());
    let mut connection = service.postgres();
    connection["max_connections"] = 3.into();
    let allow = json!({"sql": {"accounts": connection}});
    let run = statements(
        &project,
        allow.clone(),
        |step| step.with("concurrency", 20),
        &["sql SELECT pg_backend_pid(), pg_sleep(0.01)"; 100],
    );
    assert_eq!(std::collections::BTreeSet::from_iter(run.succeeds().stdout.lines()).len(), 3);

    // The wait for a connection is not the call's, and a changed table spoils the statement on every connection.
    let (wait, query) = ("sql SELECT pg_sleep(0.3)", "sql SELECT * FROM AccountTable LIMIT 1");
    let line = format!("{} ; sql ALTER TABLE AccountTable ADD more int ; {query}", [query; 3].join(" ; "));
    let lines = [vec![wait.into(); 18], vec![format!("sleep 2500 ; {line}")]].concat();
    let limited =
        |step: Step| step.with("concurrency", 20).with("retries", 1).with("limits", json!({"call_timeout": "1s"}));
    statements(&project, allow.clone(), limited, &lines).succeeds().counts("Step", [19, 23, 0]);

    let sleepers = "sql SELECT count(*) n FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let lines = ["sql SELECT pg_sleep(600)", &format!("sleep 500 ; {sleepers}")];
    statements(&project, allow.clone(), |step| step.with("limits", json!({"call_timeout": "1s"})), &lines)
        .succeeds()
        .prints(&[r#"{"n":0}"#]);
    assert_failed_for(&project, &["call_timeout"]);

    let lines = ["sql SELECT pg_terminate_backend(pg_backend_pid())", "sql SELECT 1 n"];
    statements(&project, allow, |step| step.with("retries", 1), &lines).succeeds().prints(&[r#"{"n":1}"#]);
    assert_failed_for(&project, &["after 2 tries"]);
}

#[test]
fn postgresql_takes_a_password_over_tls_that_is_verified() {
    let (pair, project) = (rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(), Project::new());
    project.write("ca.pem", pair.cert.pem()).write("both.pem", pair.cert.pem() + &pair.signing_key.serialize_pem());
    let service =
        Service::start("postgres", &["--password", "hidden-word", "--tls", project.path("both.pem").to_str().unwrap()]);
    let mut connection = service.postgres();
    (connection["password"], connection["ca_file"]) = (json!({"env": "PASSWORD"}), "ca.pem".into());
    let query = ["SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"];
    sql(&project, &connection, &query).env("PASSWORD", "hidden-word").succeeds().prints(&[r#"{"ssl":true}"#]);
    sql(&project, &connection, &query).env("PASSWORD", "hidden-wrong").succeeds().says_times("hidden", 0);
    assert_failed_for(&project, &["password authentication failed"]);

    let untrusting = json!({"postgres": format!("postgres://postgres:hidden-word@{}/postgres?sslmode=verify-full", service.address)});
    sql(&project, &untrusting, &query).succeeds().prints_nothing().says_times("hidden", 0);
    assert_failed_for(&project, &["certificate"]);
}

#[test]
fn spanner_serves_lookups_changes_and_a_stream_of_replies() {
    let (service, project) = (Service::start("spanner", &[]), Project::new());
    assert_looks_up(&json!({"spanner": DATABASE}), "Details", "gcp.spanner", &service.address);

    let origin = format!("http://{}", service.address);
    let outcome = sql(
        &project,
        &json!({"spanner": DATABASE, "endpoint": origin}),
        &[
            r#"UPDATE AccountTable SET Details = @new WHERE AccountId IN UNNEST(@ids) with {"new": "closed", "ids": ["acct-1", "x"]}"#,
            "SELECT AccountId, Details FROM AccountTable ORDER BY AccountId",
            r#"SELECT @n AS n, @r AS r, @ok AS ok, @bytes AS b, @time AS t, @ns AS l with {"n": -9007199254740993, "r": 0.5, "ok": true, "bytes": "hi", "time": 1500, "ns": [1, 2]}"#,
            "SELECT a FROM Missing",
        ],
    );
    outcome.succeeds().prints(&[
        "changed 1",
        r#"{"AccountId":"acct-1","Details":"closed"}"#,
        r#"{"AccountId":"acct-2","Details":"premium"}"#,
        r#"{"n":-9007199254740993,"r":0.5,"ok":true,"b":"aGk=","t":"1970-01-01T00:00:00.0015Z","l":[1,2]}"#,
    ]);
    assert_failed_for(&project, &["Missing"]);

    // A text field of a protocol buffer, and the same calls as plain gRPC.
    let field = |number: u8, text: &str| hex(&[&[number << 3 | 2, text.len() as u8], text.as_bytes()].concat());
    let call = |verb: &str, method: &str, message: String| {
        let line = format!("{verb} {origin} google.spanner.v1.Spanner/{method} 0x{message}");
        statements(&project, json!({"grpc": origin}), |step| step, &[line]).succeeds().stdout
    };
    let created = call("unary", "CreateSession", field(1, DATABASE));
    let session = &created.strip_prefix("\\n\\x08").expect(&created)[..8];
    let replies =
        call("stream", "ExecuteStreamingSql", field(1, session) + &field(3, "SELECT Details FROM AccountTable"));
    assert!(replies.lines().count() >= 2 && replies.contains("closed") && replies.contains("premium"), "{replies}");
}
