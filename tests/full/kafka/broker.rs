//! Apache Kafka's broker, and its Java client.

use std::cell::RefCell;
use std::ops::Range;

use dofn_tests::*;

use crate::service::{LIFE, Service, built};

pub struct Kafka {
    pub service: Service,
    arguments: Vec<String>,
    /// With the count of its answers.
    client: RefCell<(Process, usize)>,
    _held: (ClosedPort, Project),
}

impl Kafka {
    pub fn start(more: &[&str]) -> Self {
        let (controller, project) = (ClosedPort::default(), Project::new());
        let own = [
            format!("--controller-port={}", controller.address().port()),
            format!("--storage={}", project.path("kafka").display()),
        ];
        let arguments: Vec<String> = own.into_iter().chain(more.iter().map(ToString::to_string)).collect();
        let service = Service::start("kafka", &Vec::from_iter(arguments.iter().map(String::as_str)));
        let client = project.command("java").args(&[
            "-XX:TieredStopAtLevel=1",
            &format!("@{}", built("KAFKA")),
            "Client",
            &service.address,
        ]);
        Self { client: (client.patience(LIFE).spawn(), 0).into(), service, arguments, _held: (controller, project) }
    }

    pub fn address(&self) -> &str {
        &self.service.address
    }

    pub fn start_again(&mut self) {
        self.service.restart("kafka", &Vec::from_iter(self.arguments.iter().map(String::as_str)));
    }

    /// Has the Java client do something.
    #[track_caller]
    pub fn ask(&self, command: Value) -> Value {
        let (client, answers) = &mut *self.client.borrow_mut();
        *answers += 1;
        client.send(format!("{command}\n"));
        client.await_lines(*answers);
        serde_json::from_str(client.stdout().lines().last().unwrap()).unwrap()
    }

    pub fn create(&self, topics: &[&str], partitions: usize) {
        topics.iter().for_each(|name| drop(self.ask(json!({"do": "create", "name": name, "partitions": partitions}))));
    }

    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = Value>) {
        self.ask(json!({"do": "produce", "name": topic, "records": Value::from_iter(records)}));
    }

    /// These numbers, over seven keys.
    pub fn produce_numbers(&self, topic: &str, numbers: Range<usize>) {
        self.produce(
            topic,
            numbers.map(|number| json!({"key": format!("k{}", number % 7), "value": number.to_string()})),
        );
    }

    pub fn read(&self, topic: &str) -> Vec<Value> {
        serde_json::from_value(self.ask(json!({"do": "read", "name": topic}))).unwrap()
    }

    pub fn values(&self, topic: &str) -> Vec<String> {
        self.read(topic).iter().map(|record| record["value"].as_str().unwrap().into()).collect()
    }

    /// The sum of a group's offsets.
    pub fn committed(&self, group: &str) -> usize {
        self.ask(json!({"do": "committed", "name": group})).as_u64().unwrap() as usize
    }

    #[track_caller]
    pub fn await_committed(&self, job: &Process, group: &str, least: usize) {
        job.await_that(&format!("{least} committed"), || self.committed(group) >= least);
    }

    /// A `ReadFromKafka` called `In`, whose group has its topic's name.
    pub fn source(&self, topic: &str) -> Step {
        step("ReadFromKafka", "In")
            .with("bootstrap_servers", self.address())
            .with("topic", topic)
            .with("group_id", topic)
    }

    pub fn sink(&self, topic: &str) -> Step {
        step("WriteToKafka", "Out").with("bootstrap_servers", self.address()).with("topic", topic)
    }
}
