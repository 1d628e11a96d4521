package specs_test

import (
	"fmt"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func fissionRoute(name, reference string, spec ...string) string {
	return fissionDoc("HTTPTrigger", name, append(
		[]string{"functionref: " + reference, "prefix: /" + name, "method: POST"}, spec...)...)
}

func TestFissionAsynchronousRoutesStayAsynchronous(t *testing.T) {
	commit := loadFission(t,
		fissionFunction("once", "invocation: {retry: {maxAttempts: 1}}"),
		fissionRoute("a", "{name: f}", "invocationMode: async"),
		fissionRoute("b", "{name: once}", "invocationMode: async"),
		fissionRoute("c", "{type: function-weights, functionweights: {f: 1, once: 1}}", "INVOCATIONMODE: async"),
		fissionRoute("d", "{name: once}", "invocationMode: ''"))
	expect(t, commit.Problems)
	expect(t, commit.Warnings)
	var got []v1.Invocation
	for _, route := range commit.HTTPTriggers {
		got = append(got, route.Spec.Invocation)
	}
	thrice := v1.Invocation{Async: true, Retries: new(int32(2))}
	once := v1.Invocation{Async: true, Retries: new(int32(0))}
	same(t, []v1.Invocation{thrice, once, thrice, {}}, got)
}

func TestFissionVariablesStreamsAndWarmInstances(t *testing.T) {
	commit := loadFission(t,
		fissionFunction("a",
			"streaming: {protocol: sse, idleTimeoutSeconds: 300, maxDurationSeconds: 900}",
			"provisionedConcurrency: {target: 2}",
			"env: [{name: A, value: old}, {name: B, valueFrom: {secretKeyRef: {name: db, key: k}}}, {name: A, value: new}]",
			"envFrom: [{prefix: DB_, secretRef: {name: db}}]", "state: null"),
		fissionFunction("b", "streaming: {}", "functionTimeout: 5"))
	expect(t, commit.Problems)
	expect(t, commit.Warnings)
	a, b := commit.Functions[0].Spec, commit.Functions[1].Spec
	same(t, "5m0s 2 1m0s", fmt.Sprint(a.Limits(v1.Python).Timeout, *a.MinInstances, b.Limits(v1.Python).Timeout))
	same(t, "db new DB_", fmt.Sprint(a.Env[0].ValueFrom.SecretKeyRef.Name, " ", a.Env[1].Value, " ",
		a.EnvFrom[0].Prefix))
}

func TestFissionFieldsThatCallersWouldMissAreErrors(t *testing.T) {
	for want, document := range map[string]string{
		`8: unknown invocationMode "Async"`:          fissionRoute("a", "{name: f}", "invocationMode: Async"),
		"5: spec.functionref.alias is not supported": fissionRoute("a", "{name: f, alias: prod}"),
		"5: spec.functionref.version is not supported": fissionDoc("TimeTrigger", "a",
			"functionref: {name: f, version: f-v1}", "cron: '@daily'"),
		"6: spec.invocation.onFailure is not supported": fissionFunction("a",
			"invocation: {onFailure: {function: {name: f}}}"),
		"6: spec.invocation.onSuccess is not supported": fissionFunction("a",
			"invocation: {onSuccess: {topic: {topic: done}}}"),
		"6: spec.invocation.maxAge is not supported": fissionFunction("a", "invocation: {maxAge: 1h}"),
		"6: …X-Fission-Invoke-Mode": fissionFunction("a",
			"invocation: {retry: {maxAttempts: 2}}"),
		"6: spec.secrets[0].mountPath is not supported": fissionFunction("a",
			"secrets: [{name: db, mountPath: db}]"),
		"6: spec.configmaps[0].mountPath is not supported": fissionFunction("a",
			"configmaps: [{name: c, mountPath: c}]"),
		"6: only a Secret or a ConfigMap can give A": fissionFunction("a",
			"env: [{name: A, valueFrom: {fieldRef: {fieldPath: x}}}]"),
		"6: spec.state is not supported": fissionFunction("a", "state: {}"),
		"6: spec.tool is not supported":  fissionFunction("a", "tool: {description: d}"),
		"2: gitfn has no FunctionAlias":  fissionDoc("FunctionAlias", "a", "functionName: f"),
		"2: gitfn has no Workflow":       fissionDoc("Workflow", "a", "startAt: a"),
	} {
		t.Run(want, func(t *testing.T) { expect(t, loadFission(t, document).Problems, "specs/a.yaml:"+want) })
	}
}

func TestFissionTriggersForRabbitMQAndRedis(t *testing.T) {
	login, one := &v1.SecretReference{Name: "login"}, new(int32(1))
	for name, tc := range map[string]struct {
		document string
		want     v1.MessageQueueTriggerSpec
	}{
		"RabbitMQ's address is in the Secret": {
			fissionQueue("rabbitmq", "mqtkind: keda", "secret: login", "metadata: {queueName: in, topic: in}"),
			v1.MessageQueueTriggerSpec{Broker: &v1.Broker{Type: v1.RabbitMQ, SecretRef: login}},
		},
		"RabbitMQ's guest": {
			fissionQueue("rabbitmq", "mqtkind: keda",
				"metadata: {host: 'amqp://guest:guest@r:5672/shop', concurrent: '3'}"),
			v1.MessageQueueTriggerSpec{
				Concurrency: new(int32(3)),
				Broker:      &v1.Broker{Type: v1.RabbitMQ, Servers: []string{"amqp://r:5672/shop"}},
			},
		},
		"a Redis list": {
			fissionQueue("redis", "mqtkind: keda", "secret: login",
				"metadata: {address: 'r:6379', listName: in, enableTLS: 'true'}"),
			v1.MessageQueueTriggerSpec{
				Concurrency: one,
				Broker: &v1.Broker{
					Type:      v1.Redis,
					List:      true,
					Servers:   []string{"r:6379"},
					TLS:       true,
					SecretRef: login,
				},
			},
		},
		"a Redis stream": {
			fissionQueue("redis-streams", "mqtkind: keda",
				"metadata: {host: r, databaseIndex: '2', stream: in, consumerGroup: g}"),
			v1.MessageQueueTriggerSpec{
				Concurrency: one,
				Broker:      &v1.Broker{Type: v1.Redis, Servers: []string{"redis://r:6379/2"}, Group: "g"},
			},
		},
		"Fission's own broker": {fissionQueue("statestore"),
			v1.MessageQueueTriggerSpec{Concurrency: one, StartAt: v1.Latest}},
	} {
		t.Run(name, func(t *testing.T) {
			commit := loadFission(t, tc.document)
			expect(t, commit.Problems)
			expect(t, commit.Warnings)
			tc.want.FunctionRef.Name, tc.want.Topic = "f", "in"
			same(t, tc.want, commit.QueueTriggers[0].Spec)
		})
	}
}
