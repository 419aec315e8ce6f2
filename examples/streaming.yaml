# Scores transactions from Kafka, looks each account up in PostgreSQL, and publishes what it finds to Pub/Sub.
# docs/brokers.md says how to start the servers, and a Jaeger that shows each transaction as one trace.
pipeline:
  transforms:
    - type: ReadFromKafka
      name: Transactions
      config: {bootstrap_servers: "${KAFKA}", topic: transactions, group_id: fraud}
    - type: DoFn
      name: Score
      input: Transactions
      config:
        plugin: ../plugins/investigate
        error_handling: {output: errors}
    - {type: Redistribute, name: Spread, input: Score}
    - type: DoFn
      name: Account
      input: Spread
      config:
        plugin: ../plugins/lookup
        allow: {sql: {accounts: {postgres: "${ACCOUNTS}"}}}
        error_handling: {output: errors}
    - type: WriteToPubSub
      name: Findings
      input: Account
      config: {topic: projects/demo/topics/findings}
    - type: WriteToJson
      name: Rejects
      input: [Score.errors, Account.errors]
      config: {path: out/streaming-rejects.jsonl, envelope: true}
options:
  app_name: fraud
