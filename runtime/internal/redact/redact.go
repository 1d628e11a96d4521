// Package redact hides the credentials in a stored request from those who look at it.
// What is stored stays whole, since a retry must send it as it came.
//
// A credential is known by its name: that of a header, a query or form parameter, or a field of
// JSON.
package redact

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"gitfn.dev/gitfn/internal/mask"
	"gitfn.dev/gitfn/internal/protocol"
)

const hidden = "***"

var (
	// secretName is for headers, parameters and fields alike.
	secretName = regexp.MustCompile(`(?i)authorization|authentication|cookie|credential|passw|passphrase|` +
		`secret|signature|token|jwt|(api|access|private|auth)[-_]?key`)
	// secretWord is for headers and query parameters. In a body, these words mostly name data.
	secretWord = regexp.MustCompile(`(?i)(^|[-_])(auth|code|hmac|key|pass|pwd|session|sessionid|sig)($|[-_])`)

	jsonField = regexp.MustCompile(`"([^"\\]{1,100})"\s*:\s*"((?:[^"\\]|\\.)*)"`)
	parameter = regexp.MustCompile(`([^?&=]+)=([^&]*)`)
	cookie    = regexp.MustCompile(`([^;= ]+)=([^;]*)`)
	login     = regexp.MustCompile(`://([^/@:\s"]*):([^/@\s"]+)@`)

	// bodyFields match a name and its value. Any body is searched for all, whatever its label.
	bodyFields = []*regexp.Regexp{
		jsonField,
		// JSON whose value is a list or an object, or too long a number to be a count.
		// A backslash outside a string ends the search, or some bodies would take quadratic time.
		regexp.MustCompile(`"([^"\\]{1,100})"\s*:\s*(\d{6,}|[\[{](?:[^"\\\[\]{}]|"(?:[^"\\]|\\.)*")+[\]}])`),
		// JSON within a string of JSON, and within a form, as Slack and GitHub send it.
		regexp.MustCompile(`\\"([^"\\]{1,100})\\"\s*:\s*\\"([^"]*?)\\"`),
		regexp.MustCompile(`%22([\w-]{1,100})%22(?::|%3[Aa])(?:\+|%20)*%22([^&]*?)%22`),
		// A field of a multipart form.
		regexp.MustCompile(`name="([^"]{1,100})"\r\n(?:[^\r]+\r\n)*\r\n([^\r]*)`),
	}
)

// redactor collects the values that it has hidden, to hide them wherever else they show.
type redactor struct{ secrets mask.Secrets }

func (r *redactor) hide(value string) string {
	r.secrets.Add("", value)
	if _, credential, ok := strings.Cut(value, " "); ok { // Such as "Bearer TOKEN".
		r.secrets.Add("", credential)
	}
	if unescaped, err := url.QueryUnescape(value); err == nil && unescaped != value {
		r.secrets.Add("", unescaped)
	}
	return hidden
}

// pairs hides each value in text whose name is secret. The pattern's two groups are a name and a
// value.
func (r *redactor) pairs(text string, pattern *regexp.Regexp, isSecret func(name string) bool) string {
	return pattern.ReplaceAllStringFunc(text, func(pair string) string {
		at := pattern.FindStringSubmatchIndex(pair)
		if !isSecret(pair[at[2]:at[3]]) {
			return pair
		}
		return pair[:at[4]] + r.hide(pair[at[4]:at[5]]) + pair[at[5]:]
	})
}

func isSecret(name string) bool { return secretName.MatchString(name) || secretWord.MatchString(name) }

func always(string) bool { return true }

func (r *redactor) query(target string) string {
	path, query, ok := strings.Cut(target, "?")
	if !ok {
		return target
	}
	return path + "?" + r.pairs(query, parameter, isSecret)
}

func (r *redactor) headers(work protocol.Work) http.Header {
	header := http.Header{}
	for name, values := range work.Request.Header {
		name = strings.TrimPrefix(name, protocol.StoredPrefix)
		isHarmless := name == "Idempotency-Key" || name == "X-Gitfn-Key"
		secret := isSecret(name) && !isHarmless || strings.EqualFold(name, work.AuthHeader)
		for _, value := range values {
			if name == "Cookie" {
				r.pairs(value, cookie, always) // An error may repeat just one of them.
			}
			if secret {
				value = r.hide(value)
			}
			header[name] = append(header[name], r.query(value)) // A Referer has a query.
		}
	}
	return header
}

func (r *redactor) request(work protocol.Work) protocol.FailedDetail {
	request := work.Request
	detail := protocol.FailedDetail{
		Method: request.Method, Host: request.Host, Path: r.query(request.Path),
		Headers: r.headers(work),
	}
	body := r.pairs(string(request.Body), login, always)
	if isForm(request) {
		body = r.pairs(body, parameter, secretName.MatchString)
	}
	for _, field := range bodyFields {
		body = r.pairs(body, field, secretName.MatchString)
	}
	if utf8.ValidString(body) {
		detail.Body = body
	} else {
		detail.BodyBase64 = []byte(body)
	}
	return detail
}

// isForm does not believe the label on JSON, which curl calls a form unless it is told otherwise.
func isForm(request protocol.Request) bool {
	label := strings.ToLower(request.Header.Get("Content-Type"))
	isJSON := len(request.Body) > 0 && (request.Body[0] == '{' || request.Body[0] == '[')
	return strings.HasPrefix(label, "application/x-www-form-urlencoded") && !isJSON
}

// Detail returns failed work as it may be shown.
func Detail(failed protocol.FailedWork, work protocol.Work) protocol.FailedDetail {
	detail := new(redactor).request(work)
	detail.FailedWork = failed
	return detail
}

// Error returns the text of an error without the request's credentials, which a function's
// answer may repeat.
func Error(text string, work protocol.Work) string {
	var r redactor
	r.request(work)
	return r.secrets.Hide(text)
}
