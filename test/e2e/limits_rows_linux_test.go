package e2e

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/publish"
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
	{name: "nesting in a rule", inside: 31, past: []int{8000, 33}, says: "32", send: func(l limited, n int) reply {
		return l.importsPolicy(`{"get_image":"` + strings.Repeat("(", n) + "role:reader" + strings.Repeat(")", n) + `"}`)
	}},

	// docs/records.md
	{name: "a record's name", inside: 2048, past: []int{2049}, says: "2048", send: func(l limited, n int) reply {
		return l.command(`{"kind":"domain","id":"named","name":"`+filler(n)+`"}`, "apply", "-")
	}},
	{name: "an issuer's keys", inside: 64, past: []int{5000, 65}, says: "64", send: func(l limited, n int) reply {
		keys := counted(`{"kty":"OKP","crv":"Ed25519","kid":"k%d","x":"O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"}`, ",", n)
		return l.command(`{"kind":"issuer","iss":"https://many.example","audience":"a","speaks_for":["system"],"jwks":{"keys":[`+keys+`]}}`, "apply", "-")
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
	{name: "aliases in records", inside: 2, past: []int{30}, says: "1048576", send: func(l limited, n int) reply {
		nested := "&a0 [r]"
		for i := 1; i < n-1; i++ {
			nested = fmt.Sprintf("&a%d [%s, *a%d]", i, nested, i-1)
		}
		return l.command("- {kind: role, id: r, name: r}\n- {kind: role, id: aliased, name: aliased, implies: "+nested+"}", "apply", "-")
	}},

	// Held whole, 64 MiB of YAML does not fit under the cap. This is an eighth of that.
	{name: "a YAML file", costly: true, mib: 500, inside: 8 * mebibyte, past: []int{65 * mebibyte}, says: "67108864", send: func(l limited, n int) reply {
		const user = "- {kind: user, id: u%07d, domain_id: acme}"
		return l.command(counted(user, "\n", n/len(fmt.Sprintf(user+"\n", 0))), "apply", "-")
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

	// docs/evaluation.md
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
