package specs

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const maxGuardItems = 100

// guards checks the guards of a Function or an HTTPTrigger. If they would have no
// effect, useless says why.
func (c *checker) guards(g v1.Guards, useless string) {
	applies := func(name string, set bool) bool {
		if set && useless != "" {
			c.fault("spec."+name, "%s %s", name, useless)
		}
		return set && useless == ""
	}
	if applies("cors", g.CORS != nil) {
		c.cors(g.CORS)
	}
	if limit := g.RateLimit; applies("rateLimit", limit != nil) {
		c.atLeast("spec.rateLimit.requests", &limit.Requests, 1)
		c.atLeast("spec.rateLimit.burst", limit.Burst, 1)
		c.duration("spec.rateLimit.per", limit.Per, false)
		oneOf(c, "spec.rateLimit.by", limit.By, v1.ByClient, v1.BySubject, v1.ByRoute)
		if limit.By == v1.BySubject && g.Auth == nil {
			c.fault("spec.rateLimit.by", "only auth can tell a request's subject; add auth, or limit by Client")
		}
	}
	if applies("auth", g.Auth != nil) {
		c.auth(g.Auth)
	}
}

func (c *checker) functionGuards(spec *v1.FunctionSpec) {
	useless := ""
	if spec.Route == "" {
		useless = "is for the Function's route, and it has none; set route, or move it to the HTTPTrigger"
	}
	c.guards(spec.Guards, useless)
}

func (c *checker) triggerGuards(spec *v1.HTTPTriggerSpec) {
	useless := ""
	if spec.Visibility == v1.Internal {
		useless = "is for the public listener, which has no Internal route; remove it, or make the route Public"
	}
	c.guards(spec.Guards, useless)
}

// items checks a list's length, and each of its items.
func (c *checker) items(field string, items []string, check func(field, item string)) {
	if len(items) > maxGuardItems {
		c.fault(field, "%s has more than the limit of %d items; remove some", leaf(field), maxGuardItems)
		return
	}
	for i, item := range items {
		if at := fmt.Sprintf("%s[%d]", field, i); item == "" {
			c.fault(at, "%s has an empty item; remove it", leaf(field))
		} else {
			check(at, item)
		}
	}
}

func (c *checker) headerName(field, name string) {
	if !httpguts.ValidHeaderFieldName(name) {
		c.fault(field, "%.80q cannot name a header; use letters, digits and -", name)
	}
}

func (c *checker) cors(cors *v1.CORS) {
	if len(cors.AllowOrigins) == 0 {
		c.fault("spec.cors.allowOrigins",
			`allowOrigins is missing; list origins such as https://shop.example, or write ["*"]`)
	}
	c.items("spec.cors.allowOrigins", cors.AllowOrigins, func(field, origin string) {
		if origin == "*" && cors.AllowCredentials {
			c.fault(field, "with allowCredentials, * would let every site act as your users; list the origins")
		} else if _, ok := route.Origin(origin); !ok && origin != "*" {
			c.fault(field,
				"%.80q is not an origin; write a scheme and a host with no path or last slash, such as https://shop.example or https://*.shop.example",
				origin)
		}
	})
	c.items("spec.cors.allowMethods", cors.AllowMethods, func(field, method string) {
		oneOf(c, field, method, methods...)
	})
	c.items("spec.cors.allowHeaders", cors.AllowHeaders, c.headerName)
	c.items("spec.cors.exposeHeaders", cors.ExposeHeaders, c.headerName)
	c.duration("spec.cors.maxAge", cors.MaxAge, true)
}

func (c *checker) auth(auth *v1.Auth) {
	if (auth.APIKey == nil) == (auth.JWT == nil) {
		c.fault("spec.auth", "auth needs one way to prove who calls; set apiKey or jwt")
		return
	}
	if ref, field := auth.Secret(); ref != nil {
		c.name("spec.auth."+field+".name", ref.Name)
	}
	if name := strings.ToLower(auth.Header); name == "host" || name == "cookie" ||
		strings.HasPrefix(name, "x-gitfn-") || strings.HasPrefix(name, "x-fission-") {
		c.fault("spec.auth.header", "the header %.80s has another job; choose one such as X-Api-Key", auth.Header)
	} else if name != "" {
		c.headerName("spec.auth.header", auth.Header)
	}
	if auth.JWT != nil {
		c.jwt(auth.JWT)
	}
}

func (c *checker) jwt(jwt *v1.JWT) {
	sources := []bool{jwt.HMACSecretRef != nil, jwt.PublicKeySecretRef != nil, jwt.JWKSURL != ""}
	if len(slices.DeleteFunc(sources, func(set bool) bool { return !set })) != 1 {
		c.fault("spec.auth.jwt", "jwt needs one source of keys; set hmacSecretRef, publicKeySecretRef or jwksURL")
	}
	c.items("spec.auth.jwt.audiences", jwt.Audiences, func(string, string) {})
	if jwt.JWKSURL == "" {
		return
	}
	// The address is not repeated, as it may hold a password.
	if parsed := parseHTTP(jwt.JWKSURL); parsed == nil {
		c.fault("spec.auth.jwt.jwksURL",
			"jwksURL is not an HTTP address; copy the issuer's jwks_uri, which starts with https://")
	} else if parsed.User != nil {
		c.fault("spec.auth.jwt.jwksURL",
			"jwksURL holds credentials; remove them, or put the keys in a Secret and name that in publicKeySecretRef")
	}
	if jwt.Issuer == "" || len(jwt.Audiences) == 0 {
		c.fault("spec.auth.jwt",
			"an issuer signs tokens for others too, and those would pass; set issuer and audiences beside jwksURL")
	}
}

// checkEmptyAuth reports an `auth:` with nothing below it, which would leave the route open.
func checkEmptyAuth(f *file, o *object, guards v1.Guards) {
	if guards.Auth == nil && !o.imported && o.place.Has("spec.auth") {
		f.problems = append(f.problems, o.place.Problem("spec.auth",
			"auth is empty, so the route would be open to all; set apiKey or jwt below it, or remove it"))
	}
}

// warnOfOpenRoute warns of a trigger that has no auth although its Function has. A
// Function's auth guards only its own route.
func (l *linker) warnOfOpenRoute(o *object, trigger *v1.HTTPTrigger) {
	if trigger.Spec.Auth != nil || trigger.Spec.Visibility == v1.Internal || o.shortFor != "" {
		return
	}
	for _, name := range trigger.Spec.FunctionRef.Names() {
		own := l.objects[ObjectID{"HTTPTrigger", o.id.Namespace, name}]
		if own != nil && own.shortFor != "" && own.Object.(*v1.HTTPTrigger).Spec.Auth != nil {
			l.warn(o, "",
				"this route is open to all, as the auth at %s guards only the Function's own route; add auth here, or if it is to be open, move that route to an HTTPTrigger",
				own.place.Where("spec.auth"))
		}
	}
}
