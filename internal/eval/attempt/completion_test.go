package attempt

import (
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"
)

// completions has what is read from each reply, or its error.
var completions = map[string]string{
	`{"content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"a"},{"type":"text","text":"b"}],"stop_reason":"end_turn"}`: "ab",
	`{"choices":[{"message":{"content":"a","refusal":null},"finish_reason":"stop"}],"error":null}`:                                     "a",
	`{"choices":[{"message":{"content":[{"type":"thinking","thinking":[]},{"type":"text","text":"a"}]}}]}`:                             "a",

	`{"content":[{"type":"text","text":"It says {\"score\":1}, but"}],"stop_reason":"max_tokens"}`: "the model's reply was cut short: it stopped with max_tokens",
	`{"content":[],"stop_reason":"model_context_window_exceeded"}`:                                 "the model's reply was cut short: it stopped with model_context_window_exceeded",
	`{"choices":[{"message":{"content":"{\"score\":1}"},"finish_reason":"length"}]}`:               "the model's reply was cut short: it stopped with length",
	`{"content":[{"type":"text","text":"{\"score\":1}"}],"stop_reason":"refusal"}`:                 "the model refused: it stopped with refusal",
	`{"choices":[{"message":{"content":null},"finish_reason":"content_filter"}]}`:                  "the model refused: it stopped with content_filter",
	`{"choices":[{"message":{"content":null,"refusal":"No."},"finish_reason":"stop"}]}`:            "the model refused: No.",
	`{"content":[],"stop_reason":"end_turn"}`:                                                      "the model's reply holds no text",
	`{"choices":[]}`: "the model's reply holds no text",
	`{"error":{"message":"upstream is down","code":502}}`: "the model failed: upstream is down",
	`<html>`: "the reply is not that of the provider's API",
}

func TestOnlyAWholeReplyOfAModelIsRead(t *testing.T) {
	for body, want := range completions {
		got, err := readCompletion([]byte(body))
		if err != nil {
			got += err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func FuzzCompletion(f *testing.F) {
	for body := range completions {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if said, err := readCompletion([]byte(body)); (err == nil) == (strings.TrimSpace(said) == "") || len(said) > len(body) || !utf8.ValidString(said) {
			t.Errorf("got %q, %v", said, err)
		}
	})
}

func TestWhichFailuresOfAModelPass(t *testing.T) {
	for _, c := range []struct {
		status     int
		told, body string
		want       bool
	}{
		{0, "", "", true}, {409, "", "", true}, {429, "", "", true}, {529, "", "", true}, {400, "true", "", true},
		{400, "", "", false}, {413, "", "", false}, {500, "false", "", false},
		{429, "", `{"error":{"code":"insufficient_quota"}}`, false},
		{429, "true", `{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`, false},
	} {
		if passing(reply{c.status, http.Header{"X-Should-Retry": {c.told}}, []byte(c.body)}) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
