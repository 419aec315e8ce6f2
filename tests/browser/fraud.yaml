# A job with one of everything that the console shows. Its call to ${SERVER} is its bottleneck.
pipeline:
  transforms:
    - {type: ReadFromJson, name: Transactions, config: {path: "-", timestamp_field: ts}}
    - {type: ReadFromJson, name: Merchants, config: {path: "${DOFN}/examples/merchants.jsonl", key_field: merchant}}
    - type: DoFn
      name: Categorize
      input: Verify
      config:
        plugin: ${DOFN}/plugins/join-side-input
        side_inputs: {merchants: Merchants}
        error_handling: {output: errors}
    - {type: WriteToJson, name: Categories, input: Categorize, config: {path: categories.jsonl}}
    - type: DoFn
      name: Verify
      input: Transactions
      config:
        plugin: ${DOFN}/plugins/enrich
        params: {url: "${SERVER}/verify"}
        allow: {http: ["${SERVER}"]}
        concurrency: 16
    - type: DoFn
      name: Score
      input: Verify
      config: {plugin: "${DOFN}/plugins/investigate", error_handling: {output: errors}}
    - type: chain
      name: Totals
      input: Score
      transforms:
        - {type: WindowInto, name: Windows, config: {windowing: {type: sliding, size: 5m, period: 30s}}}
        - type: Combine
          name: Sum
          config: {group_by: account, combine: {total: {value: score, fn: sum}}, drop_late: true}
    - {type: WriteToJson, name: Results, input: Totals, config: {path: totals.jsonl}}
    - {type: WriteToJson, name: Rejects, input: [Categorize.errors, Score.errors], config: {path: rejects.jsonl, envelope: true}}
options:
  app_name: fraud
