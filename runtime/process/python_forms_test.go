package process_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/languages"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// tryLoad loads a function with a signature, and returns the runtime's answer or its error.
func (m *machine) tryLoad(t *testing.T, f function, signature v1.Signature) (r *running, loaded languages.Loaded, err error) {
	t.Helper()
	r = m.generic(t, f)
	r.load.Version.Spec.Signature = signature
	r.load.Loaded = func(answer languages.Loaded) { loaded = answer }
	err = r.Load(t.Context(), r.load)
	return r, loaded, err
}

const (
	pyWSGI = "def app(environ, start_response):\n    start_response('200 OK', [])\n    return [environ['PATH_INFO'].encode()]\n"
	pyASGI = `
async def app(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": scope["path"].encode()})
`
	pyFlask = `
from flask import Flask, current_app, request
app = Flask(__name__)
@app.get("/api/a")
def first(): return request.path
@app.get("/api/<name>")
def second(name): return name
def helper(): return 1
`
	pyLambda = "def lambda_handler(event, context):\n    return event['rawPath']\n"
	// pyDecorator passes on whatever it gets.
	pyDecorator = `
import functools
def logged(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return f(*args, **kwargs)
    return wrapper
`
	pyOfUv   = "def main():\n    print('Hello from shop!')\n"
	pyManage = "def main():\n    from django.core.management import execute_from_command_line\n    execute_from_command_line([])\n"
)

// pyFramework has what gitfn looks for in Google's Functions Framework, which only PyPI has.
var pyFramework = tree{
	"functions_framework/_function_registry.py": "REGISTRY_MAP = {}",
	"functions_framework/__init__.py": pyDecorator + `
from . import _function_registry
def marking(kind):
    def mark(f):
        _function_registry.REGISTRY_MAP[f.__name__] = kind
        return logged(f)
    return mark
http, cloud_event = marking("http"), marking("cloudevent")
`,
}

// Each of these is asked for /a by a route that has stripped /api, and answers with the path that it sees.
func TestPythonForms(t *testing.T) {
	t.Parallel()
	needFlask(t)
	m := newMachine(t)
	for name, tc := range map[string]struct {
		function
		signature v1.Signature
		// stripped says that it is a released form, which gets the rest of the path.
		stripped    bool
		concurrency int
	}{
		"app by default":          {function: file("a.py", pyWSGI, "")},
		"application by default":  {function: file("a.py", strings.Replace(pyWSGI, "app", "application", 1), "")},
		"with a dot":              {function: folder("", tree{"web.py": pyWSGI, "b.py": ""}, "web.app")},
		"with a colon":            {function: folder("", tree{"pkg/web.py": pyWSGI}, "pkg.web:app")},
		"a module alone":          {function: folder("", tree{"pkg/web.py": pyWSGI}, "pkg.web")},
		"an attribute":            {function: folder("", tree{"web.py": pyWSGI + "class site: server = app"}, "web:site.server")},
		"app.py among others":     {function: folder("", tree{"app.py": pyFlask, "models.py": ""}, "")},
		"a package called app":    {function: folder("", tree{"app/__init__.py": "", "app/main.py": "from .b import app", "app/b.py": pyWSGI, "setup.py": "1 / 0"}, "")},
		"a factory":               {function: folder("", tree{"blog/__init__.py": "from .b import app as made\ndef create_app(config=None): return made", "blog/b.py": pyWSGI}, "")},
		"uv's main in the module": {function: file("a.py", pyWSGI+pyOfUv, "")},
		"uv's main beside it":     {function: folder("", tree{"main.py": pyOfUv, "app.py": pyWSGI}, "")},
		"a factory by name":       {function: file("a.py", pyWSGI+"def build(): return app", "a:build()")},
		"main starts the server":  {function: file("a.py", pyFlask+"def main(): app.run()", "")},
		"manage.py is passed by":  {function: folder("", tree{"manage.py": pyManage, "mysite/wsgi.py": pyWSGI + "application = app"}, "")},
		"decorated WSGI":          {function: file("a.py", pyDecorator+"@logged\n"+pyWSGI, "")},
		"ASGI":                    {function: file("a.py", pyASGI, ""), concurrency: 80},
		"ASGI object":             {function: file("a.py", pyASGI+"class A:\n    async def __call__(self, a, b, c): await app(a, b, c)\napi = A()", "api"), concurrency: 80},
		"request":                 {function: file("a.py", "def main(request): return request.path", "")},
		"request by annotation":   {function: file("a.py", "import flask\ndef main(call: flask.Request): return call.path", "")},
		"decorated request":       {function: file("a.py", pyDecorator+"@logged\ndef main(request): return request.path", "")},
		"Functions Framework":     {function: file("a.py", "import functions_framework as ff\n@ff.http\ndef hello(x): return x.path", "").withDependencies(pyFramework)},
		"Lambda's usual file":     {function: folder("", tree{"lambda_function.py": pyLambda, "main.py": "1 / 0"}, ""), signature: v1.SignatureLambda},
		"Lambda in SAM's file":    {function: folder("", tree{"app.py": pyLambda, "b.py": ""}, ""), signature: v1.SignatureLambda},
		"Lambda by name":          {function: file("a.py", "def h(a, b): return a['rawPath']", "h"), signature: v1.SignatureLambda},
		"uv's main beside Django": {function: folder("", tree{"main.py": pyOfUv, "manage.py": pyManage, "mysite/wsgi.py": pyWSGI + "application = app"}, "")},
		"main wins over app":      {function: file("a.py", "from flask import request\ndef app(environ, start_response): pass\ndef main(): return request.path", ""), stripped: true},
		"optional ws and clients": {function: file("a.py", "import flask\ndef main(ws=None, clients=None): return flask.request.path", ""), stripped: true},
		"the only view":           {function: file("a.py", "from flask import *\napp = Flask('a')\n@app.route('/')\ndef home(): return request.path", "home"), stripped: true},
		"a decorator's arguments": {function: file("a.py", strings.Replace(pyDecorator, "f(*args", "f(flask.request.path, *args", 1)+"import flask\n@logged\ndef main(path): return path", ""), stripped: true},
		"Vercel's class": {function: file("a.py", `
from http.server import BaseHTTPRequestHandler
class handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())
`, "")},
	} {
		t.Run(name, func(t *testing.T) {
			r, loaded, err := m.tryLoad(t, tc.function, tc.signature)
			if err != nil || len(loaded.Warnings) > 0 || loaded.Concurrency != tc.concurrency || loaded.TakesAhead != (tc.concurrency == 0) {
				t.Fatalf("the load gave %+v, %v", loaded, err)
			}
			want := map[bool]string{false: "200 /api/a", true: "200 /a"}[tc.stripped]
			for range 2 {
				r.expect(want, "GET /a", "", "X-Fission-Full-Url", "/api/a")
			}
			if r.Stop(t.Context()); r.log.String() != "" {
				t.Errorf("the runtime has written to the function's log:\n%s", r.log)
			}
		})
	}
}

func TestPythonTakesTheRoutesParameters(t *testing.T) {
	t.Parallel()
	r := newMachine(t).loaded(t, file("a.py", `def main(params): return params["userId"] + params.get("other", "!")`, ""))
	r.expect("200 é!", "GET /", "", "X-Fission-Params-Userid", "é")
}

func TestPythonRejectsWhatItCannotServe(t *testing.T) {
	t.Parallel()
	needFlask(t)
	m := newMachine(t)
	for name, tc := range map[string]struct {
		function
		signature v1.Signature
		// want is the end of the message.
		want string
	}{
		"Lambda without signature": {function: file("a.py", "def h(event, context): return 1", "h"), want: "h in a.py takes (event, context), as a Lambda handler does; set signature: Lambda"},
		"Lambda's file":            {function: folder("", tree{"lambda_function.py": pyLambda}, ""), want: "so set signature: Lambda and entrypoint: lambda_handler"},
		"signature for a view":     {function: file("a.py", "def main(): return 1", ""), signature: v1.SignatureLambda, want: "give it those two, or remove signature"},
		"signature for an app":     {function: file("a.py", pyWSGI, "app"), signature: v1.SignatureLambda, want: "is a WSGI application; remove signature"},
		"one view of several":      {function: file("a.py", pyFlask, "first"), want: "would get the requests of all its routes; set entrypoint to app"},
		"a view with arguments":    {function: folder("", tree{"web.py": pyFlask}, "web.second"), want: "which gives it its arguments; set entrypoint to web.app"},
		"a misspelt application":   {function: file("a.py", pyFlask, "ap"), want: "a.py has no function named ap; set entrypoint to app"},
		"only what would work": {
			function: file("a.py", "def a(): return 1\ndef b(x, y, z): return 1\ndef c(): print()\ndef d(request): return 1", ""), want: "set entrypoint to one of: a, d",
		},
		"nothing would work":     {function: file("a.py", "def add(x): return x", ""), want: "it has add(x), of which none would answer a request; add def main():, which returns the answer"},
		"unknown parameters":     {function: file("a.py", "def main(name): return name", ""), want: "or (event, context) with signature: Lambda"},
		"Node's parameters":      {function: file("a.py", "def main(req, res): pass", ""), want: "or (event, context) with signature: Lambda"},
		"an async generator":     {function: file("a.py", "async def main(): yield 'a'", ""), want: "or write an ASGI application"},
		"a script's main":        {function: file("a.py", "def main():\n    import uvicorn\n    uvicorn.run('b:app')", ""), want: "with command"},
		"a command line":         {function: file("a.py", "import click\n@click.command()\ndef main(): pass", ""), want: "with command"},
		"manage.py itself":       {function: file("manage.py", pyManage, ""), want: "set it to PROJECT.wsgi.application"},
		"manage.py by name":      {function: folder("", tree{"manage.py": pyManage}, "manage.main"), want: "set it to PROJECT.wsgi.application"},
		"Django without wsgi.py": {function: folder("", tree{"manage.py": pyManage}, ""), want: "or set entrypoint to MODULE.application"},
		"Django a folder below":  {function: folder("web", tree{"web/blog/manage.py": pyManage}, ""), want: "add /blog to path"},
		"a factory of nothing":   {function: file("a.py", "def create_app(): pass", ""), want: "returned NoneType; return a WSGI or ASGI application"},
		"request without Flask":  {function: file("a.py", "import sys\nsys.modules['flask'] = None\ndef main(request): return 1", ""), want: "list flask in requirements.txt"},
		"a CloudEvent function": {
			function: file("a.py", "import functions_framework as ff\n@ff.cloud_event\ndef main(e): pass", "").withDependencies(pyFramework), want: "mark it with @functions_framework.http",
		},
		"a startup that raises": {
			function: file("a.py", "async def app(scope, receive, send):\n    await receive()\n    raise OSError('no database')", ""), want: "OSError: no database",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := m.tryLoad(t, tc.function, tc.signature)
			if !wire.IsRejection(err) || !strings.HasSuffix(strings.TrimSpace(err.Error()), tc.want) {
				t.Errorf("got %v, want a rejection that ends in %q", err, tc.want)
			}
		})
	}
}

func TestPythonWarnsOfAFormThatItCannotKnow(t *testing.T) {
	t.Parallel()
	needFlask(t)
	m := newMachine(t)
	const failed = "500 Internal server error"
	for name, tc := range map[string]struct{ source, warning, answer string }{
		"optional event":   {"def main(event=None, context=None): return {'statusCode': 403}", "signature: Lambda", failed},
		"as released":      {"def main(event=None, context=None): return 'yes'", "signature: Lambda", "200 yes"},
		"decorated Lambda": {pyDecorator + "@logged\ndef main(event, context): return 1", "signature: Lambda", failed},
		"two other names":  {"def main(a, b): return 1", "serves only WebSockets", failed},
		"main is one view": {pyFlask + "@app.get('/')\ndef main(): return 'yes'", "set entrypoint: app", "200 yes"},
	} {
		t.Run(name, func(t *testing.T) {
			r, loaded, err := m.tryLoad(t, file("a.py", tc.source, ""), "")
			if err != nil || len(loaded.Warnings) != 1 || !strings.Contains(loaded.Warnings[0], tc.warning) {
				t.Fatalf("the load gave %+v, %v", loaded, err)
			}
			if r.expect(tc.answer, "GET /", ""); tc.answer == failed {
				r.awaitLog("signature: Lambda", 1)
			}
		})
	}
}

func TestPythonLambdaGetsAPIGatewaysEvent(t *testing.T) {
	t.Parallel()
	r, _, err := newMachine(t).tryLoad(t, file("a.py", `
def handler(event, context):
    about = event.pop("requestContext")
    assert about["time"].endswith(" +0000") and about["timeEpoch"] > 1e12
    assert 0 < context.get_remaining_time_in_millis() <= 5000
    headers = event.pop("headers")
    return {**event, "http": about["http"], "id": context.aws_request_id, "headers": [headers.get("x-a"), headers.get("cookie")]}
`, ""), v1.SignatureLambda)
	if err != nil {
		t.Fatal(err)
	}
	common := []string{"X-Gitfn-Timeout", "5000", "X-Request-Id", "r1", "X-Forwarded-For", "192.0.2.1", "User-Agent", "test"}
	const about = `"version": "2.0", "id": "r1", "http": {"method": "POST", "protocol": "HTTP/1.1", "sourceIp": "192.0.2.1", "userAgent": "test", "path": `
	for want, got := range map[string]answer{
		`"/"}, "routeKey": "$default", "rawPath": "/", "rawQueryString": "", "headers": [null, null], "isBase64Encoded": false`: r.ask("POST /", "", common...),
		`"/"}, "routeKey": "$default", "rawPath": "/", "rawQueryString": "", "headers": [null, null], "isBase64Encoded": true, "body": "YT0x"`: r.ask(
			"POST /", "a=1", append(common, "Content-Type", "application/x-www-form-urlencoded")...),
		`"/a b"}, "routeKey": "POST /{userId}", "rawPath": "/a%20b", "rawQueryString": "x=1&x=%C3%A9&y", "queryStringParameters": {"x": "1,é", "y": ""},
		"headers": ["é", null], "cookies": ["a=1", "b=2"], "pathParameters": {"userId": "a b"}, "body": "[\"é\"]", "isBase64Encoded": false`: r.ask(
			"POST /a%20b?x=1&x=%C3%A9&y", `["é"]`, append(common, "Content-Type", "application/json", "Cookie", "a=1; b=2", "X-A", "é",
				"X-Fission-Params-Userid", "a b", "X-Gitfn-Route", "POST /{userId}")...),
	} {
		var wantEvent, gotEvent any
		if json.Unmarshal([]byte("{"+about+want+"}"), &wantEvent) != nil || json.Unmarshal([]byte(got.body), &gotEvent) != nil {
			t.Fatalf("got %v\n%s", got, r.log)
		}
		if d := cmp.Diff(wantEvent, gotEvent); d != "" {
			t.Errorf("event (-want +got):\n%s", d)
		}
	}
}

func TestPythonLambdaAnswers(t *testing.T) {
	t.Parallel()
	r, _, err := newMachine(t).tryLoad(t, file("a.py", "import decimal\ndef handler(event, context): return eval(event['body'])", ""), v1.SignatureLambda)
	if err != nil {
		t.Fatal(err)
	}
	const failed = `500 {"message":"Internal Server Error"}`
	for _, e := range []exchange{
		{body: `{"statusCode": 403, "body": "no"}`, want: "403 no", wantHeader: "Content-Type: text/plain; charset=utf-8"},
		{body: `{"statusCode": "201", "headers": {"X-A": True}}`, want: "201 ", wantHeader: "X-A: true"},
		{body: `{"statusCode": 200, "cookies": ["a=1", "b=2"]}`, want: "200 ", wantHeader: "Set-Cookie: a=1 | b=2"},
		{body: `{"statusCode": 200, "body": "/w==", "isBase64Encoded": True, "headers": {"Content-Length": 9}}`, want: "200 \xff", wantHeader: "Content-Length: 1"},
		{body: `{"body": decimal.Decimal("1.5")}`, want: `200 {"body": 1.5}`, wantHeader: "Content-Type: application/json"},
		{body: `"Hello"`, want: "200 Hello", wantHeader: "Content-Type: application/json"},
		{body: `None`, want: "200 null"},
		{body: `{"statusCode": 200, "body": {"a": 1}}`, want: failed},
		{body: `{"statusCode": "fine"}`, want: failed},
		{body: `{1, 2}`, want: failed},
		{body: `1 / 0`, want: failed},
	} {
		e.headers = []string{"Content-Type", "text/plain"}
		e.check(t, r)
	}
}
