package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestEveryGraderScoresASandboxedCommand(t *testing.T) {
	t.Parallel()
	need(t, "bwrap")
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		acme := serveTenants(t, database...).tenantKey("acme")
		acme.registers("harnesses", "h", `"setup":["echo set up >note"],"env":{"PAD":" "}`,
			commands(`grep -q 'set up' note && printf "$PAD%b\n" {{task}} && test {{task}} != crash`))
		// Each id starts with the verdict that it must get.
		acme.registers("datasets", "d", `"grader":{"kind":"contains","ignoreCase":true}`, `"cases":[
			{"id":"passed by the dataset's","task":"It is PARIS.","expected":"Paris"},
			{"id":"failed by the dataset's","task":"Lyon","expected":"Paris"},
			{"id":"passed exactly","task":"$(id); 'a' \"b\"","expected":"$(id); 'a' \"b\"\n","grader":{"kind":"exact"}},
			{"id":"failed exactly","task":"paris","expected":"Paris","grader":{"kind":"exact"}},
			{"id":"passed a regex","task":"route 66","expected":"^route \\d+$","grader":{"kind":"regex"}},
			{"id":"failed a regex","task":"route x","expected":"\\d","grader":{"kind":"regex"}},
			{"id":"passed as JSON","task":"{\"b\":[1.0],\"a\":null}","expected":"{\"a\":null, \"b\":[1]}","grader":{"kind":"json"}},
			{"id":"failed as JSON","task":"{","expected":"{}","grader":{"kind":"json"}},
			{"id":"passed a command","task":"7","expected":"5","grader":{"kind":"command","command":"test {{output}} -gt {{expected}}"}},
			{"id":"failed a command","task":"x","grader":{"kind":"command","command":"false"}},
			{"id":"errored in a command","task":"x","grader":{"kind":"command","command":"no-such-program"}},
			{"id":"errored in the harness","task":"crash","expected":"crash"},
			{"id":"failed with any bytes","task":"a\\0000\\0377b","expected":"\u0000\u0000"},
			{"id":"unscored","task":"x"}]`)
		card := acme.scores("h", "d")
		for _, result := range allPages[eval.CaseResult](acme, "/scorecards/"+card.ID+"/cases?limit=5") {
			if !strings.HasPrefix(result.CaseID, string(result.Verdict)) {
				t.Errorf("got %s", testkit.JSON(result))
			}
		}
		same(t, "the status", card.Status, eval.Succeeded)
		same(t, "the summary", card.Summary, eval.Summary{Total: 14, Passed: 5, Failed: 6, Errored: 2, Unscored: 1})
		same(t, "the pass rate", *card.PassRate, 5.0/13)
		same(t, "the errors", len(allPages[eval.CaseResult](acme, "/scorecards/"+card.ID+"/cases?verdict=errored&limit=1")), 2)

		same(t, "any bytes", *acme.runs("h", onTask(`a\0000\0377b`)).Output, " a\x00\uFFFDb\n")
		erred(t, acme.runs("h", onTask("x", `"grader":{"kind":"command","command":"printf '\\000\\377'; exit 2"}`)), "status 2")
		acme.registers("harnesses", "slow", commands("sleep 600"), `"timeoutSeconds":1`)
		erred(t, acme.runs("slow", onTask("x")), "1s")
	})
}

func TestScorecardsAreComparedAndExported(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		s := serveTenants(t, database...)
		acme, beta := s.tenantKey("acme"), s.tenantKey("beta")
		acme.registers("harnesses", "echo", echoes)
		acme.registers("harnesses", "shout", shouts)
		const common = `{"id":"same","task":"-1","expected":"-1"},{"id":"better","task":"b","expected":"B"},{"id":"worse","task":"w","expected":"w"}`
		acme.registers("datasets", "old", `"cases":[{"id":"gone","task":"x"},{"id":"odd","task":"x"},`+common+`]`)
		acme.registers("datasets", "new", `"cases":[`+common+`,{"id":"odd","task":"x","expected":"y"},{"id":"@new","task":"=cmd(\"a\",\nb)"}]`)
		base, head := acme.scores("echo", "old").ID, acme.scores("shout", "new").ID
		same(t, "by dataset", allPages[eval.Scorecard](acme, "/scorecards?dataset=old")[0].ID, base)

		var changes []string
		for cursor, more := "", true; more; more = cursor != "" {
			page := answer[eval.Comparison](acme, "GET /scorecards/"+base+"/compare/"+head+"?limit=4&cursor="+cursor, "")
			same(t, "the counts", fmt.Sprint(page.Counts), "map[added:1 changed:1 improved:1 regressed:1 removed:1 unchanged:1]")
			for _, d := range page.Cases {
				changes = append(changes, fmt.Sprintf("%s %s %t %t", d.CaseID, d.Change, d.Base != nil, d.Head != nil))
			}
			cursor = page.NextCursor
		}
		same(t, "the changes", strings.Join(changes, ", "),
			"worse regressed true true, better improved true true, odd changed true true, @new added false true, gone removed true false, same unchanged true true")

		export := acme.ok("GET /scorecards/"+head+"/export", "")
		contains(t, export.header.Get("Content-Type"), "text/csv")
		rows := testkit.Must(csv.NewReader(strings.NewReader(export.body)).ReadAll())
		same(t, "a number", strings.Join(rows[1][:6], "|"), "same|passed|1|-1|-1|-1")
		same(t, "a formula", strings.Join(rows[5][:6], "|"), "'@new|unscored||'=cmd(\"a\",\nb)||'=CMD(\"A\",\nB)")

		beta.registers("harnesses", "echo", echoes)
		beta.registers("datasets", "long", numberedCases("c", 1001))
		own := beta.scores("echo", "long").ID
		same(t, "the lines of a long export", strings.Count(beta.ok("GET /scorecards/"+own+"/export", "").body, "\n"), 1+1001)
		for _, path := range []string{head + "/export", head + "/cases", own + "/compare/" + head, head + "/compare/" + own} {
			beta.refused(problem.NotFound, "GET /scorecards/"+path, "")
		}
	})
}

// newMockModel speaks both APIs. It says what the task is, and a task that starts with a status gets that once.
func newMockModel(t *testing.T) *mockSite {
	var failed atomic.Bool
	return newMockSite(t, func(w http.ResponseWriter, r *http.Request, body string) {
		type prompt struct {
			Messages []struct {
				Content any `json:"content"`
			} `json:"messages"`
		}
		messages := parse[prompt](body).Messages
		content := messages[len(messages)-1].Content
		if parts, ok := content.([]any); ok {
			content = parts[0].(map[string]any)["text"]
		}
		task := taskIn(content.(string))
		var status int
		switch _, err := fmt.Sscan(task, &status); {
		case err == nil && !failed.Swap(true):
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error":{"message":"%s%s","type":%q}}`, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), task[4:])
			failed.Store(strings.Contains(task, "score"))
			return
		case r.URL.Path == "/v1/messages":
			fmt.Fprintf(w, `{"type":"message","content":[{"type":"thinking","thinking":"{hm}"},{"type":"text","text":%q}],"stop_reason":"end_turn"}`, task)
		default:
			fmt.Fprintf(w, `{"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":%q,"refusal":null}}]}`, task)
		}
		failed.Store(false)
	})
}

func TestModelJudges(t *testing.T) {
	t.Parallel()
	const key = "sk-the-judges-key"
	s := serveTenants(t, toMocks)
	for provider, api := range map[string]struct {
		path, header, value string
		overloaded          int
		sent                []string
	}{
		"openai": {"/v1/chat/completions", "Authorization", "Bearer " + key, 503, []string{
			`"role":"system"`, `{"type":"image_url","image_url":{"url":"` + onePixel + `"}}`, `"image_url":{"url":"https://pictures.example/a.png"}`,
		}},
		"anthropic": {"/v1/messages", "X-Api-Key", key, 529, []string{
			`"system":"`, `"max_tokens":`, `{"type":"image","source":{"type":"base64","media_type":"image/gif","data":"R0lGOD`, `{"type":"url","url":"https://pictures.example/a.png"}`,
		}},
	} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			model, v := newMockModel(t), s.tenantKey(provider)
			v.t = t
			v.ok("PUT /secrets/key", fmt.Sprintf(`{"value":%q,"hosts":[%q]}`, key, model.URL))
			v.registers("harnesses", "echo", echoes)
			v.registers("judges", "j", fmt.Sprintf(`"kind":"model","provider":%q,"model":"grader-1","baseUrl":"%s/v1","apiKeySecret":"key","rubric":"Is it kind?","passThreshold":0.7`, provider, model.URL))
			judged := func(says string, fields ...string) eval.Run {
				return v.runs("echo", using("judge", "j"), onTask(says, fields...))
			}

			run := judged("Well:\n```json\n{\"reason\":\"kind\",\"score\":0.7}\n```", `"expected":"other"`, fmt.Sprintf(`"images":[%q,"https://pictures.example/a.png"]`, onePixel))
			same(t, "a verdict", fmt.Sprintf("%s %v %s %s", run.Verdict, *run.Score, run.Reason, run.Judge.ID), "passed 0.7 kind j")
			sent := model.last()
			same(t, "the request", sent.path+" "+sent.header.Get(api.header), api.path+" "+api.value)
			same(t, "its Anthropic-Version is there", sent.header.Get("Anthropic-Version") != "", provider == "anthropic")
			contains(t, sent.body, append(api.sent, `"model":"grader-1"`, "Is it kind?", `\"expected\":\"other\"`)...)

			same(t, "below the threshold", judged(`{"score":0.69}`).Verdict, "failed")
			erred(t, judged("It is fine."), "no verdict")
			erred(t, judged(`{"reason":"fine"}`), "no verdict")
			erred(t, judged(`{"score":7}`), "not from 0 to 1")

			for _, status := range []int{http.StatusTooManyRequests, api.overloaded} {
				before := len(model.seen())
				same(t, "after a passing failure", judged(fmt.Sprint(status, ` {"score":1}`)).Verdict, "passed")
				same(t, "its tries", len(model.seen())-before, 2)
			}
			for _, lasting := range []string{"401 authentication_error", "429 insufficient_quota"} {
				before, run := len(model.seen()), judged(lasting)
				erred(t, run, "answers "+lasting[:3])
				lacks(t, "an error that quotes the key", run.Error, key)
				same(t, "its tries", len(model.seen())-before, 1)
			}
		})
	}
}

func TestHTTPHarnessesAndHarnessJudges(t *testing.T) {
	t.Parallel()
	var limited atomic.Bool
	elsewhere := newMockSite(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		fmt.Fprint(w, `{"output":{"score":0.25,"reason":"meh"}}`)
	})
	service := newMockSite(t, func(w http.ResponseWriter, r *http.Request, body string) {
		switch task := taskIn(body); {
		case task == "text":
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprint(w, "plain \xff")
		case task == "busy" && !limited.Swap(true):
			w.WriteHeader(http.StatusTooManyRequests)
		case task == "broken":
			http.Error(w, "oops\x00\xff", http.StatusInternalServerError)
		case task == "moved":
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		case task == "huge":
			fmt.Fprintf(w, `{"output":%q}`, strings.Repeat("x", 1<<20+1))
		case task == "shapeless":
			fmt.Fprint(w, `{"answer":1}`)
		default:
			fmt.Fprintf(w, `{"output":%q,"images":[%q]}`, task+" by "+r.Header.Get("Authorization"), onePixel)
		}
	})
	acme := serveTenants(t, toMocks).tenantKey("acme")
	acme.ok("PUT /secrets/token", fmt.Sprintf(`{"value":"the-services-token","hosts":[%q]}`, service.URL))
	acme.registers("harnesses", "h", postsTo(service.URL), `"bearerSecret":"token","headers":{"X-Team":"blue"}`)

	same(t, "an output", *acme.runs("h", onTask("done", `"id":"c1","expected":"hidden"`)).Output, "done by Bearer ***")
	sent := service.last()
	same(t, "the request", sent.body+sent.header.Get("X-Team")+" "+sent.header.Get("Authorization"), `{"caseId":"c1","task":"done"}blue Bearer the-services-token`)
	same(t, "text", *acme.runs("h", onTask("text")).Output, "plain \uFFFD")
	same(t, "after a 429", acme.runs("h", onTask("busy")).Status, eval.Succeeded)
	for task, why := range map[string]string{"broken": "answers 500: oops", "moved": "redirect", "huge": "over the limit", "shapeless": "must reply"} {
		before := len(service.seen())
		erred(t, acme.runs("h", onTask(task)), why)
		same(t, "the tries of "+task, len(service.seen())-before, 1)
	}
	same(t, "the redirects followed", len(elsewhere.seen()), 0)

	pin := acme.registers("harnesses", "critic", postsTo(elsewhere.URL)).Pin
	acme.registers("judges", "j", `"kind":"harness","rubric":"r"`, using("harness", "critic"))
	run := acme.runs("h", using("judge", "j"), onTask("done"))
	same(t, "the judge's harness", *run.JudgeHarness, pin)
	same(t, "its verdict", fmt.Sprintf("%s %v %s", run.Verdict, *run.Score, run.Reason), "failed 0.25 meh")
	same(t, "its task", taskIn(elsewhere.last().body), `{"rubric":"r","task":"done","output":"done by Bearer ***"}`)
	contains(t, elsewhere.last().body, onePixel)
}

func TestATenantsAddressesDoNotReachLoopback(t *testing.T) {
	t.Parallel()
	inside := newMockSite(t, func(w http.ResponseWriter, _ *http.Request, _ string) { fmt.Fprint(w, `{"output":"reached"}`) })
	acme := serveTenants(t).tenantKey("acme")
	acme.registers("harnesses", "echo", echoes)
	acme.registers("harnesses", "job", commands("true"), `"image":"busybox"`)
	for i, url := range []string{inside.URL, strings.Replace(inside.URL, "127.0.0.1", "localhost", 1)} {
		id := fmt.Sprint("inside", i)
		acme.registers("harnesses", id, postsTo(url))
		acme.registers("judges", id, fmt.Sprintf(`"kind":"model","model":"m","baseUrl":%q`, url))
		acme.registers("runtimes", id, fmt.Sprintf(`"kind":%q,"address":%q`, []string{"nomad", "k8s"}[i], url))
		erred(t, acme.runs(id, onTask("x")), "--egress-allow")
		erred(t, acme.runs("echo", using("judge", id), onTask("x")), "--egress-allow")
		erred(t, acme.runs("job", using("runtime", id), onTask("x")), "--egress-allow")
	}
	same(t, "the requests that arrived", len(inside.seen()), 0)
}
