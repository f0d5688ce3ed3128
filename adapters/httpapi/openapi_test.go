package httpapi_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/turnstile/turnstile/adapters/httpapi"
)

// content is a request body or a response in the OpenAPI file.
type content struct {
	Ref     string `json:"$ref"`
	Content map[string]struct {
		Schema struct {
			Ref string `json:"$ref"`
		}
	}
}

type operation struct {
	Tags        []string
	RequestBody content
	Responses   map[string]content

	pattern *regexp.Regexp
}

type specification struct {
	operations map[string]operation
	responses  map[string]content
	schemas    map[string]*jsonschema.Schema
}

var spec = sync.OnceValue(func() specification {
	data := must(os.ReadFile("openapi.json"))
	var file struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct {
			Responses map[string]content
			Schemas   map[string]json.RawMessage
		}
	}
	must(0, json.Unmarshal(data, &file))
	s := specification{map[string]operation{}, file.Components.Responses, map[string]*jsonschema.Schema{}}
	for path, item := range file.Paths {
		delete(item, "parameters")
		for method, raw := range item {
			route := strings.ToUpper(method) + " " + path
			op := operation{pattern: regexp.MustCompile("^" + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route, "[^/]+") + "$")}
			must(0, json.Unmarshal(raw, &op))
			s.operations[route] = op
		}
	}
	// The file lets responses gain fields. Here none may have one that it does not list.
	closed := bytes.ReplaceAll(data, []byte(`"properties":`), []byte(`"unevaluatedProperties": false, "properties":`))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	must(0, compiler.AddResource("openapi.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(closed)))))
	for name := range file.Components.Schemas {
		s.schemas["#/components/schemas/"+name] = compiler.MustCompile("openapi.json#/components/schemas/" + name)
	}
	return s
})

func validate(t *testing.T, ref string, data []byte) {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err == nil {
		err = spec().schemas[ref].Validate(value)
	}
	if err != nil {
		t.Errorf("%v\nin %.1000s", err, data)
	}
}

// conform checks a response, and a body that was accepted.
func conform(t *testing.T, request *http.Request, body string, r reply) {
	t.Helper()
	for _, op := range spec().operations {
		if !op.pattern.MatchString(request.Method + " " + request.URL.EscapedPath()) {
			continue
		}
		response, listed := op.Responses[strconv.Itoa(r.status)]
		if !listed {
			response = op.Responses["default"]
		}
		if name, ok := strings.CutPrefix(response.Ref, "#/components/responses/"); ok {
			response = spec().responses[name]
		}
		mediaType, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
		if described, ok := response.Content[mediaType]; !ok {
			t.Errorf("%s: the file has no %d response of type %q", r.route, r.status, mediaType)
		} else if described.Schema.Ref != "" {
			validate(t, described.Schema.Ref, r.body)
		}
		if ref := op.RequestBody.Content["application/json"].Schema.Ref; ref != "" && r.status < 300 && body != "" {
			validate(t, ref, []byte(body))
		}
		return
	}
	if r.status >= http.StatusBadRequest {
		validate(t, "#/components/schemas/Problem", r.body)
	}
}

func TestTheFileListsEveryRouteWithItsAccess(t *testing.T) {
	in := start(t, httpapi.Config{NoConsole: true, Metrics: http.NotFoundHandler()})
	listed := map[string]string{}
	for route, op := range spec().operations {
		listed[route] = cmp.Or(op.Tags...)
	}
	if diff := gocmp.Diff(in.handler.Routes(), listed); diff != "" {
		t.Error(diff)
	}
	in.call("GET /openapi.json", "", "Authorization: ").is(http.StatusOK, "openapi=3.1.0")
}
