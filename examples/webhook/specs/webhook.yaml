apiVersion: gitfn.dev/v1
kind: Environment
metadata: {name: node}
spec:
  runtime: {language: node}
---
# This route is not async. gitfn would store each request before anything had checked its signature.
apiVersion: gitfn.dev/v1
kind: Function
metadata: {name: receive}
spec:
  environment: node
  path: ../functions/receive.js
  route: POST /webhook
  envFrom: # SIGNING_KEY
    - secretRef: {name: webhook}
---
apiVersion: gitfn.dev/v1
kind: Function
metadata: {name: ship}
spec:
  environment: node
  path: ../functions/ship.js
---
apiVersion: gitfn.dev/v1
kind: HTTPTrigger
metadata: {name: ship}
spec:
  functionRef: {name: ship}
  path: /ship
  methods: [POST]
  visibility: Internal
  async: true
  retries: 1 # The default of 5 would take half a minute to fail.
