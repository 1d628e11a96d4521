apiVersion: gitfn.dev/v1
kind: Environment
metadata: {name: node}
spec:
  runtime: {language: node}
---
apiVersion: gitfn.dev/v1
kind: Function
metadata: {name: price}
spec:
  environment: node
  path: ../functions/price.js
---
apiVersion: gitfn.dev/v1
kind: MessageQueueTrigger
metadata: {name: orders}
spec:
  functionRef: {name: price}
  topic: orders.new
  responseTopic: orders.priced
  errorTopic: orders.failed
  retries: 1
  # With no broker, it uses gitfn's own.
