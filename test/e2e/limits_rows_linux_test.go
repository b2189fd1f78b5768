package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/adapter/authzen"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// limitRow is a limit that the docs state.
type limitRow struct {
	name string
	// send makes a request of a size. That succeeds at inside, and at each of past gets a refusal that holds says.
	inside int
	past   []int
	says   string
	send   func(l limited, size int) reply
	mib    int
	costly bool
	// unavailable means that the refusal is a 503, since it depends on what else is under way.
	unavailable bool
}

var limitRows = []limitRow{
	// docs/check-api.md
	{name: "decisions", inside: 10_000, past: []int{50_000, 10_001}, says: "10000", send: func(l limited, n int) reply {
		return l.checks(batch(l.ada, repeated(item("web", list), n)))
	}},
	{name: "a check's bytes", inside: 4 * mebibyte, past: []int{16 * mebibyte, 4*mebibyte + 1}, says: "4194304", send: func(l limited, n int) reply {
		return l.checks(padded(question(l.ada, "system", list), n))
	}},
	{name: "a credential", inside: 32 << 10, past: []int{mebibyte, 32<<10 + 1}, says: "32768", send: func(l limited, n int) reply {
		return l.checks(question(filler(n), "system", list))
	}},
	{name: "an operation in a check", inside: 512, past: []int{mebibyte, 513}, says: "512", send: func(l limited, n int) reply {
		return l.checks(question(l.ada, "system", filler(n)))
	}},
	{name: "a member of a chain", inside: 32 << 10, past: []int{mebibyte, 32<<10 + 1}, says: "32768", send: func(l limited, n int) reply {
		return l.checks(`{"target":{"system":"all"},"subject":{"credential":"` + l.ada + `","act":` + padded("{", n-1) + "}}}")
	}},
	{name: "nesting in a request", inside: 32, past: []int{9000, 33}, says: "32", send: func(l limited, n int) reply {
		return l.checks(`{"target":{"system":"all"},"subject":{"credential":"` + l.ada + `","act":` + strings.Repeat("[", n) + strings.Repeat("]", n) + "}}")
	}},
	{name: "an id in a check", inside: 512, past: []int{mebibyte, 513}, says: "512", send: func(l limited, n int) reply {
		return l.checks(batch(l.ada, item(filler(n), list)))
	}},
	{name: "a reply", costly: true, mib: 400, inside: 64*mebibyte - 100, past: []int{400 * mebibyte, 64*mebibyte + 64<<10}, says: "67108864", send: limited.repliesWith},
	{name: "requests under way", costly: true, mib: 900, unavailable: true, inside: 256 * mebibyte, past: []int{256*mebibyte + 64<<10 + 1}, says: "268435456", send: limited.underWay},

	// docs/debugging.md, docs/proxies.md, docs/identities.md
	{name: "a page of a listing", inside: 1000, past: []int{1001}, says: "1000", send: func(l limited, n int) reply {
		return l.nova.do(post, "/v4/authz/where", fmt.Sprintf(`{"subject":{"credential":%q},"operation":%q,"limit":%d}`, l.ada, list, n))
	}},
	{name: "a page of records", inside: 1000, past: []int{1001}, says: "1000", send: func(l limited, n int) reply {
		return l.ops.do(get, fmt.Sprint("/v4/users?limit=", n), "")
	}},
	{name: "subjects in AuthZEN", inside: 1000, past: []int{10_000, 1001}, says: "1000", send: func(l limited, n int) reply {
		l.apply(callerRecord("/helpdesk", `"class":"core","targets":["system"],"may_inspect":true`))
		return l.as("/helpdesk").do(post, authzen.EvaluationsPath, `{"action":{"name":"`+list+`"},"resource":{"type":"project","id":"web"},"evaluations":[`+
			counted(`{"subject":{"type":"user","id":"u%d"}}`, ",", n)+`]}`)
	}},
	{name: "the hours of an SVID", inside: 2 * 365 * 24, past: []int{2*365*24 + 1}, says: "17520h", send: func(l limited, n int) reply {
		return l.command("", "svid", "issue", "--out", l.t.TempDir(), "--ttl", fmt.Sprint(n, "h"), trustDomain+"/service/lasting")
	}},

	// docs/openstack.md
	{name: "a policy file", inside: 4 * mebibyte, past: []int{4*mebibyte + 1}, says: "4194304", send: func(l limited, n int) reply {
		return l.importsPolicy(padded(`{"get_image":"role:reader"}`, n))
	}},
	{name: "rules", costly: true, inside: 10_000, past: []int{100_000, 10_001}, says: "10000", send: func(l limited, n int) reply {
		return l.importsPolicy(counted(`"image:r%d:get": "role:reader"`, "\n", n))
	}},
	{name: "a rule's text", inside: 16 << 10, past: []int{mebibyte, 16<<10 + 1}, says: "16384", send: func(l limited, n int) reply {
		return l.importsPolicy(`{"get_image":"role:` + filler(n-5) + `"}`)
	}},
	{name: "nesting in a rule", inside: 32, past: []int{8000, 33}, says: "32", send: func(l limited, n int) reply {
		return l.importsPolicy(`{"get_image":"` + strings.Repeat("(", n) + "role:reader" + strings.Repeat(")", n) + `"}`)
	}},
	{name: "a rule's name", inside: 200, past: []int{201}, says: "200", send: func(l limited, n int) reply {
		return l.importsPolicy(`{"get_` + filler(n-4) + `":"role:reader"}`)
	}},
	{name: "a chain of references", inside: 32, past: []int{1000, 33}, says: "32 references", send: func(l limited, n int) reply {
		text := []byte("image:r0:get: role:reader")
		for i := range n {
			text = fmt.Appendf(text, "\nimage:r%d:get: rule:image:r%d:get", i+1, i)
		}
		return l.importsPolicy(string(text))
	}},
	{name: "alternatives", inside: 64, past: []int{1000, 65}, says: "64 alternatives", send: func(l limited, n int) reply {
		return l.importsPolicy("get_image: " + counted("role:r%d", " or ", n))
	}},
	{name: "checks in each of 64 alternatives", inside: 32, past: []int{1000, 33}, says: "32 checks", send: func(l limited, n int) reply {
		return l.importsPolicy("get_image: " + counted("role:r%d", " and ", n-1) + " and (" + counted("role:s%d", " or ", 64) + ")")
	}},

	// docs/records.md
	{name: "a record's name", inside: 2048, past: []int{2049}, says: "2048", send: func(l limited, n int) reply {
		return l.command(`{"kind":"domain","id":"named","name":"`+filler(n)+`"}`, "apply", "-")
	}},
	{name: "an issuer's keys", inside: 64, past: []int{5000, 65}, says: "64", send: func(l limited, n int) reply {
		return l.command(`{"kind":"issuer","iss":"https://many.example","audience":"a","speaks_for":["system"],"jwks":`+keySetOf(n)+`}`, "apply", "-")
	}},
	{name: "an id", inside: 512, past: []int{513}, says: "512", send: func(l limited, n int) reply {
		return l.command(`{"kind":"role","name":"long","id":"`+filler(n)+`"}`, "apply", "-")
	}},
	{name: "a record", inside: mebibyte - 1, past: []int{4 * mebibyte}, says: "1048576", send: func(l limited, n int) reply {
		return l.command(padded(`{"kind":"role","id":"roomy","name":"roomy"`, n-1)+"}", "apply", "-")
	}},
	{name: "nested projects", inside: 256, past: []int{257}, says: "256", send: func(l limited, n int) reply {
		records := []byte(`{"kind":"domain","id":"deep"}` + "\n" + `{"kind":"project","id":"p0","domain_id":"deep"}`)
		for i := 1; i < n; i++ {
			records = fmt.Appendf(records, "\n"+`{"kind":"project","id":"p%d","domain_id":"deep","parent_id":"p%d"}`, i, i-1)
		}
		return l.command(string(records), "apply", "-")
	}},
	{name: "aliases in records", inside: 2, past: []int{30}, says: "16777216", send: func(l limited, n int) reply {
		nested := "&a0 [r]"
		for i := 1; i < n-1; i++ {
			nested = fmt.Sprintf("&a%d [%s, *a%d]", i, nested, i-1)
		}
		return l.command("- {kind: role, id: r, name: r}\n- {kind: role, id: aliased, name: aliased, implies: "+nested+"}", "apply", "-")
	}},
	{name: "anchors", costly: true, mib: 500, inside: 1_000_000, past: []int{1_000_100}, says: "1000000", send: func(l limited, n int) reply {
		return l.command(counted("- &a%d {kind: domain, id: d}", "\n", n/5), "apply", "-")
	}},
	{name: "a YAML file", costly: true, mib: 1200, inside: 64 * mebibyte, past: []int{65 * mebibyte}, says: "67108864", send: func(l limited, n int) reply {
		return l.command(users("- {kind: user, id: u%07d, domain_id: acme}", n), "apply", "-")
	}},
	{name: "a record in YAML", costly: true, mib: 1200, inside: mebibyte, past: []int{15 * mebibyte, mebibyte + 1}, says: "1048576", send: func(l limited, n int) reply {
		record := padded("- {kind: role, id: dense, name: dense, implies: ["+repeated("r", n/4-50)+"]}", n-1) + "\n"
		return l.command("- {kind: role, id: r, name: r}\n"+strings.Repeat(record, 4), "apply", "-")
	}},
	{name: "the densest YAML that is no record", costly: true, mib: 1200, inside: 0, past: []int{8}, says: "a record is", send: func(l limited, n int) reply {
		return l.command("---\n"+strings.Repeat("- ["+repeated("a", mebibyte/2-4)+"]\n", n), "apply", "-")
	}},
	{name: "a write of nothing but faults", costly: true, mib: 400, inside: 0, past: []int{32 * mebibyte}, says: "kind is required", send: func(l limited, n int) reply {
		return l.command(strings.Repeat("{}", n/2), "apply", "-")
	}},
	{name: "the memory for a million records", costly: true, mib: 1050, inside: 1_000_000, send: func(l limited, n int) reply {
		return l.command(counted(`{"kind":"user","id":"%032d","domain_id":"acme"}`, "\n", n), "apply", "-")
	}},
	{name: "the memory for long records", costly: true, mib: 1050, inside: 128 * mebibyte, send: func(l limited, n int) reply {
		return l.command(users(`{"kind":"user","id":"u%07d","domain_id":"acme","name":"%[1]d`+filler(2000)+`"}`, n), "apply", "-")
	}},
	{name: "a write that announces its size", inside: mebibyte, past: []int{8<<30 + 1}, says: "8589934592", send: func(l limited, n int) reply {
		return l.ops.sends(api.ApplyPath, roomyWrite(n), n)
	}},
	// Its records would not fit under the cap, so it is nearly all spaces.
	{name: "a write's bytes", costly: true, inside: 8 << 30, past: []int{8<<30 + 1}, says: "8589934592", send: func(l limited, n int) reply {
		return l.ops.sends(api.ApplyPath, roomyWrite(n), -1)
	}},

	// docs/tokens.md
	{name: "a form", inside: 128 << 10, past: []int{128<<10 + 1}, says: "131072", send: func(l limited, n int) reply {
		form := exchangeOf(l.ada, "unused", "")
		return l.outside().postForm(publish.TokenPath, amended(form, "unused", filler(n-len(form.Encode()))))
	}},
	{name: "audiences", inside: 256, past: []int{5000, 257}, says: "256", send: func(l limited, n int) reply {
		form := exchangeOf(l.ada)
		form["audience"] = slices.Repeat([]string{"compute"}, n)
		return l.outside().postForm(publish.TokenPath, form)
	}},
	{name: "operations in restrictions", inside: 256, past: []int{257}, says: "256", send: func(l limited, n int) reply {
		l.apply(counted(`{"kind":"operation","name":"many:r%d:get"}`, "\n", n))
		return l.outside().postForm(publish.TokenPath, exchangeOf(l.ada, "restrictions", `{"operations":[`+counted(`"many:r%d:get"`, ",", n)+`]}`))
	}},
	{name: "targets in restrictions", inside: 256, past: []int{257}, says: "256", send: func(l limited, n int) reply {
		l.apply(counted(`{"kind":"project","id":"many%d","domain_id":"acme"}`, "\n", n))
		return l.outside().postForm(publish.TokenPath, exchangeOf(l.ada, "restrictions", `{"targets":[`+counted(`"project:many%d"`, ",", n)+`]}`))
	}},
	{name: "a token that is made", inside: 40, past: []int{50}, says: "32768", send: func(l limited, n int) reply {
		l.apply(counted(`{"kind":"project","id":"%d`+filler(500)+`","domain_id":"acme"}`, "\n", n))
		return l.outside().postForm(publish.TokenPath, exchangeOf(l.ada, "restrictions", `{"targets":[`+counted(`"project:%d`+filler(500)+`"`, ",", n)+`]}`))
	}},
	{name: "a fetched key set", inside: mebibyte, past: []int{16 * mebibyte, mebibyte + 1}, says: "1048576", send: func(l limited, n int) reply {
		return l.follows(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, padded(keySetOf(1), n)) })
	}},
	{name: "fetched keys", inside: 64, past: []int{5000, 65}, says: "64 keys", send: func(l limited, n int) reply {
		return l.follows(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, keySetOf(n)) })
	}},
	{name: "the seconds of a fetch", costly: true, inside: 3, past: []int{7}, says: "within 5s", send: func(l limited, n int) reply {
		return l.follows(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-time.After(time.Duration(n) * time.Second):
				fmt.Fprint(w, keySetOf(1))
			case <-r.Context().Done():
			}
		})
	}},
	{name: "a chain of exchanges", inside: 16, past: []int{17}, says: "16", send: func(l limited, n int) reply {
		jwt := l.ada
		for range n - 1 {
			jwt = l.outside().exchange(jwt)
		}
		return l.outside().postForm(publish.TokenPath, exchangeOf(jwt))
	}},

	// docs/tenants.md
	{name: "a tenant's request", inside: mebibyte, past: []int{mebibyte + 1}, says: "1048576", send: func(l limited, n int) reply {
		return l.upload("POST /authorize", padded(`{"operations":["a:b"]}`, n))
	}},
	{name: "operations to authorize", inside: 1000, past: []int{100_000, 1001}, says: "1000", send: func(l limited, n int) reply {
		return l.tenant.send("POST /authorize", `{"operations":[`+counted(`"a:%d"`, ",", n)+`]}`)
	}},
	{name: "scopes", inside: 64, past: []int{65}, says: "64", send: func(l limited, n int) reply {
		return l.tenant.send("POST /keys", `{"scopes":[`+counted(`"app:%d:*"`, ",", n)+`]}`)
	}},
	{name: "a name", inside: 200, past: []int{201}, says: "200", send: func(l limited, n int) reply {
		return l.tenant.send("PATCH /workspace", `{"name":"`+strings.Repeat("é", n)+`"}`)
	}},
	{name: "a page", inside: 1000, past: []int{1 << 40, 1001}, says: "1000", send: func(l limited, n int) reply {
		return l.tenant.send(fmt.Sprint("GET /runs?limit=", n), "")
	}},
	{name: "an MCP request", inside: 4 * mebibyte, past: []int{4*mebibyte + 1}, says: "4194304", send: func(l limited, n int) reply {
		return l.upload("POST /mcp", padded(`{"jsonrpc":"2.0","id":1,"method":"ping"}`, n))
	}},
	{name: "one that does not announce its size", inside: 4 * mebibyte, past: []int{4*mebibyte + 1}, says: "4194304", send: func(l limited, n int) reply {
		return l.stream("POST /mcp", io.MultiReader(strings.NewReader(padded(`{"jsonrpc":"2.0",`, n-23)), strings.NewReader(`"id":1,"method":"ping"}`)))
	}},
	{name: "an MCP batch", inside: 16, past: []int{50_000, 17}, says: "16 messages", send: func(l limited, n int) reply {
		return l.upload("POST /mcp", "["+counted(`{"jsonrpc":"2.0","id":%d,"method":"tools/list"}`, ",", n)+"]")
	}},
	{name: "invites", costly: true, inside: 1000, past: []int{1001}, says: "1000", send: func(l limited, n int) reply {
		v := l.newcomer()
		return untilRefused(n, func(int) reply { return v.send("POST /invites", roleOf(iam.Viewer)) })
	}},
	{name: "keys", costly: true, inside: 1000, past: []int{1001}, says: "1000", send: func(l limited, n int) reply {
		v := l.newcomer()
		return untilRefused(n-1, func(int) reply { return v.send("POST /keys", "{}") })
	}},
	{name: "keys made one with another", inside: 8, past: []int{9}, says: "8", send: func(l limited, n int) reply {
		v := l.newcomer()
		for range n - 2 {
			v = v.key("{}")
		}
		return v.send("POST /keys", "{}")
	}},
	{name: "a logo's URL", inside: 2048, past: []int{2049}, says: "2048", send: func(l limited, n int) reply {
		const site = "https://logo.example/"
		return l.tenant.send("PATCH /workspace", `{"logoUrl":"`+site+filler(n-len(site))+`"}`)
	}},
	{name: "a logo's image", inside: 256 << 10, past: []int{700 << 10, 256<<10 + 1}, says: "256 KiB", send: func(l limited, n int) reply {
		return l.tenant.send("PATCH /workspace", `{"logoUrl":"data:image/gif;base64,`+base64.StdEncoding.EncodeToString([]byte(padded("GIF89a", n)))+`"}`)
	}},
	{name: "a label", inside: 200, past: []int{201}, says: "200", send: func(l limited, n int) reply {
		return l.tenant.send("POST /keys", `{"label":"`+strings.Repeat("é", n)+`"}`)
	}},
	{name: "workspace keys", costly: true, inside: 1000, past: []int{1001}, says: "1000 workspace keys", send: func(l limited, n int) reply {
		return untilRefused(n, func(int) reply {
			return l.asOperator().send("POST /internal/tenant-keys", fmt.Sprintf(`{"workspace":"w%d"}`, n))
		})
	}},

	// docs/evaluation.md
	{name: "the MiB that a workspace registers", costly: true, mib: 400, inside: 1024, past: []int{1025}, says: "1024 MiB", send: func(l limited, n int) reply {
		const each = 16
		v := l.newcomer()
		return untilRefused((n+each-1)/each, func(i int) reply {
			cases := counted(fmt.Sprintf(`{"id":"%d-%%d","task":"%s"}`, i, filler(mebibyte-100)), ",", min(each, n-i*each))
			return v.send("POST /datasets", versionOf(fmt.Sprint("d", i), "1.0.0", `"cases":[`+cases+`]`))
		})
	}},
	{name: "a file of cases", costly: true, mib: 600, inside: 45 * mebibyte, past: []int{45*mebibyte + 1}, says: "47185920", send: func(l limited, n int) reply {
		file := filepath.Join(l.t.TempDir(), "big@1.0.0.csv")
		testkit.OK(l.t, os.WriteFile(file, []byte(("task\n" + strings.Repeat(filler(999)+"\n", n/1000+1))[:n]), 0o600))
		_, stderr, err := corbel(l.t, "", "datasets", "import", file, "--url", "http://"+l.public, "--api-key", l.tenant.bearer)
		return replyOf(err != nil, stderr)
	}},
	{name: "what is expected", inside: mebibyte, past: []int{mebibyte + 1}, says: "1048576", send: func(l limited, n int) reply {
		return l.validates(`{"id":"a","task":"t","expected":"` + filler(n) + `"}`)
	}},
	{name: "the seconds of a case", inside: 3600, past: []int{3601}, says: "3600", send: func(l limited, n int) reply {
		return l.tenant.send("POST /harnesses", versionOf("patient", "1.0.0", echoes, fmt.Sprint(`"timeoutSeconds":`, n)))
	}},
	{name: "a short secret", inside: 4, past: []int{3}, says: "4", send: func(l limited, n int) reply {
		return l.tenant.send("PUT /secrets/short", `{"value":"`+filler(n)+`"}`)
	}},
	{name: "a case's ninth image", inside: 8, past: []int{9}, says: "8", send: func(l limited, n int) reply {
		return l.validates(`{"id":"a","task":"t","images":[` + repeated(`"https://a"`, n) + `]}`)
	}},
	{name: "YAML in the console", costly: true, mib: 200, inside: 256 << 10, past: []int{mebibyte, 256<<10 + 1}, says: "262144", send: func(l limited, n int) reply {
		// The densest: a list in brackets where a key could stand.
		return l.pastes(padded("<<:\n  ["+repeated("{}", n/3-50)+"]", n-len(pastedHarness)))
	}},
	{name: "versions", costly: true, inside: 10_000, past: []int{10_001}, says: "10000", send: func(l limited, n int) reply {
		v := l.newcomer()
		return untilRefused(n, func(i int) reply { return v.send("POST /harnesses", versionOf(fmt.Sprint("h", i), "1.0.0", echoes)) })
	}},
	{name: "a task", inside: mebibyte, past: []int{mebibyte + 1}, says: "1048576", send: func(l limited, n int) reply {
		return l.validates(`{"id":"a","task":"` + filler(n) + `"}`)
	}},
	{name: "a case's images", inside: 8, past: []int{300_000}, says: "limit of 100", send: func(l limited, n int) reply {
		return l.validates(`{"id":"a","task":"t","images":[` + repeated(`"https://a"`, n) + `]}`)
	}},
	{name: "rows above a header", inside: 10, past: []int{11}, says: "task", send: func(l limited, n int) reply {
		return l.imports(strings.Repeat("a title,\n", n) + "task,expected\nt,e")
	}},
	{name: "cells", inside: 16_384, past: []int{2 * mebibyte, 16_385}, says: "16384", send: func(l limited, n int) reply {
		return l.imports("task\nt" + strings.Repeat(",", n-1))
	}},
	{name: "aliases in a spec", inside: 10, past: []int{100}, says: "16777216", send: func(l limited, n int) reply {
		return l.pastes("env: {A: &a " + filler(n*n*20) + ", " + counted("A%d: *a", ", ", n) + "}")
	}},
	{name: "fields in YAML", inside: 100, past: []int{20_000}, says: "128 fields", send: func(l limited, n int) reply {
		return l.pastes("env: {" + counted("A%d: a", ", ", n) + "}")
	}},
	{name: "a secret", inside: 32_768, past: []int{32_769}, says: "32768", send: func(l limited, n int) reply {
		return l.tenant.send("PUT /secrets/long", `{"value":"`+filler(n)+`"}`)
	}},
	{name: "an output", inside: mebibyte, past: []int{mebibyte + 1}, says: "1048576", send: func(l limited, n int) reply {
		return l.hearsHarness(`{"output":"` + filler(n) + `"}`)
	}},
	{name: "an output's images", inside: 100, past: []int{101}, says: "100 images", send: func(l limited, n int) reply {
		return l.hearsHarness(`{"output":"","images":[` + repeated(`"https://a.example/"`, n) + `]}`)
	}},
	{name: "a harness's reply", costly: true, inside: 16 * mebibyte, past: []int{512 * mebibyte}, says: "16777216", send: func(l limited, n int) reply {
		return l.hearsHarness(padded(`{"output":""}`, n))
	}},
	{name: "a model's reply", costly: true, inside: 2 * mebibyte, past: []int{512 * mebibyte}, says: "2097152", send: func(l limited, n int) reply {
		return l.hearsModel(padded(`{"content":[`+strings.Repeat("{},", 690_000)+`{"text":"{\"score\":1}"}]}`, n))
	}},
	{name: "secrets", costly: true, inside: 200, past: []int{201}, says: "200", send: func(l limited, n int) reply {
		v := l.newcomer()
		return untilRefused(n, func(i int) reply { return v.send(fmt.Sprint("PUT /secrets/s", i), `{"value":"hush"}`) })
	}},
	{name: "a dataset's bytes", costly: true, mib: 600, inside: 63, past: []int{128}, says: "67108864", send: func(l limited, n int) reply {
		return l.upload("POST /datasets", versionOf("d", "1.0.0", `"cases":[`+counted(`{"id":"%d","task":"`+filler(mebibyte)+`"}`, ",", n)+`]`))
	}},
	{name: "cases", costly: true, mib: 600, inside: 1_000_000, past: []int{1_000_001}, says: "1000000", send: func(l limited, n int) reply {
		return l.upload("POST /datasets", versionOf("d", "1.0.0", `"cases":[`+counted(`{"id":"%d","task":"a question","expected":"an answer"}`, ",", n)+`]`))
	}},
	{name: "empty cases", costly: true, mib: 400, inside: 0, past: []int{22_000_000}, says: "1000000", send: func(l limited, n int) reply {
		return l.validates(strings.Repeat("{},", n) + `{"id":"a","task":"t"}`)
	}},
	{name: "a field that is no dataset's", costly: true, mib: 200, inside: 0, past: []int{22_000_000}, says: "unknown field", send: func(l limited, n int) reply {
		fields := `"cases":[{"id":"a","task":"t"}]`
		if n > 0 {
			fields += `,"other":[` + repeated("{}", n) + "]"
		}
		return l.upload("POST /datasets/validate", versionOf("d", "1.0.0", fields))
	}},
	{name: "rows", costly: true, mib: 600, inside: 1_000_000, past: []int{15_000_000}, says: "1000000", send: func(l limited, n int) reply {
		return l.imports("task\n" + strings.Repeat("t\n", n))
	}},
	{name: "fields in JSON Lines", costly: true, mib: 300, inside: 999, past: []int{4_000_000}, says: "1000", send: func(l limited, n int) reply {
		return l.imports(`{"task":"t",` + counted(`"%x":0`, ",", n) + "}")
	}},
	{name: "a regular expression", inside: 2048, past: []int{2056}, says: "2048", send: func(l limited, n int) reply {
		return l.validates(counted(`{"id":"%d","task":"t","grader":{"kind":"regex","ignoreCase":true},"expected":"`+strings.Repeat("[B-𞥂]", n/8)+`"}`, ",", 50))
	}},
	{name: "Unicode classes", costly: true, inside: 100_000, past: []int{10_000_000}, says: "100000", mib: 300, send: func(l limited, n int) reply {
		return l.validates(counted(`{"id":"%d","task":"t","grader":{"kind":"regex"},"expected":"(?i)[`+strings.Repeat(`\\pL`, 500)+`]"}`, ",", n/500))
	}},

	// docs/runtimes.md
	{name: "a command", costly: true, inside: 64 << 10, past: []int{64<<10 + 16}, says: "64 KiB", send: func(l limited, n int) reply {
		return l.validates(counted(`{"id":"%d","task":"t","grader":{"kind":"command","command":"`+strings.Repeat("echo {{output}};", n/16)+`"}}`, ",", 16))
	}},
	{name: "nesting in a command", inside: 200, past: []int{20_000}, says: "200 deep", send: func(l limited, n int) reply {
		return l.validates(`{"id":"a","task":"t","grader":{"kind":"command","command":"` + strings.Repeat("$(", n) + " x {{task}} " + filler(2000) + strings.Repeat(")", n) + `"}}`)
	}},
}
