package tenantapi

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/url"
	"strings"
)

// HTTPRequest returns the target and the body that carry a request, which is of
// the operation's type. path is its Path or its OperatorPath, and query has any further parameters.
func (o *Operation) HTTPRequest(path string, request any, further url.Values) (target string, body []byte, _ error) {
	var fields map[string]jsontext.Value
	encoded, err := json.Marshal(request)
	if err := cmp.Or(err, json.Unmarshal(encoded, &fields)); err != nil {
		return "", nil, err
	}
	query := make(url.Values)
	for name, value := range fields {
		text := string(value)
		_ = json.Unmarshal(value, &text) // what is no string stays as it is written
		switch {
		case o.inPath(name) && strings.Trim(text, ".") == "":
			return "", nil, fmt.Errorf("%s is required", name)
		case o.inPath(name):
			path = strings.Replace(path, "{"+name+"}", url.PathEscape(text), 1)
		case o.hasBody():
			continue
		default:
			query.Set(name, text)
		}
		delete(fields, name)
	}
	maps.Copy(query, further)
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	if o.hasBody() {
		body, err = json.Marshal(fields)
	}
	return path, body, err
}
