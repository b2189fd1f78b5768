package e2e

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/corbel-iam/corbel/internal/cli"
	"github.com/corbel-iam/corbel/internal/replica"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const checkout = "../.."

// manualPage is what a Markdown file holds that can be wrong.
type manualPage struct {
	anchors, links, spans []string
	blocks                []shellBlock
}

// shellBlock is a block of sh, and the block of text or JSON that directly follows it.
type shellBlock struct{ commands, shown string }

var (
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	imageSource = regexp.MustCompile(`src="(.*?)"`)
)

// readManual returns the pages by their paths in the checkout.
func readManual() map[string]manualPage {
	pages, root := make(map[string]manualPage), os.DirFS(checkout)
	for _, pattern := range []string{"*.md", "docs/*.md", "bench/*.md"} {
		for _, name := range testkit.Must(fs.Glob(root, pattern)) {
			pages[name] = readManualPage(testkit.Must(fs.ReadFile(root, name)))
		}
	}
	return pages
}

func readManualPage(source []byte) (page manualPage) {
	document := parser.New(parser.WithExtensions(extension.NewTableParser())).Parse(source)
	isShell := func(block *ast.CodeBlock) bool {
		language, _ := block.Language(source)
		return language == "sh"
	}
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			title := notInAnchor.ReplaceAllString(strings.ToLower(string(node.Source()[0].Bytes(source))), "")
			page.anchors = append(page.anchors, strings.ReplaceAll(title, " ", "-"))
		case *ast.Link:
			page.links = append(page.links, node.Destination.Value(source))
		case *ast.CodeSpan:
			page.spans = append(page.spans, strings.ReplaceAll(node.Value.Value(source), "\n", " "))
		case *ast.CodeBlock:
			content := node.Value.Str(source)
			before, follows := node.PreviousSibling().(*ast.CodeBlock)
			switch prompt, prompted := strings.CutPrefix(content, "$ "); {
			case isShell(node):
				page.blocks = append(page.blocks, shellBlock{commands: content})
			case follows && isShell(before):
				page.blocks[len(page.blocks)-1].shown = content
			case prompted:
				page.spans = append(page.spans, strings.Split(prompt, "\n")[0])
			}
		}
		return ast.WalkContinue, nil
	})
	for _, image := range imageSource.FindAllSubmatch(source, -1) {
		page.links = append(page.links, string(image[1]))
	}
	return page
}

func TestManualLinks(t *testing.T) {
	t.Parallel()
	pages, linked := readManual(), make(map[string]bool)
	for name, page := range pages {
		for _, link := range page.links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			linked[target] = linked[target] || name == "README.md"
			if _, err := os.Stat(filepath.Join(checkout, target)); err != nil || anchor != "" && !slices.Contains(pages[target].anchors, anchor) {
				t.Errorf("%s: %s leads nowhere", name, link)
			}
		}
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !linked[name] {
			t.Errorf("the README does not lead to %s", name)
		}
	}
}

func parseShell(t *testing.T, script string) *syntax.File {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	return file
}

// shellCalls returns the words of each command in a script. One that is run through sudo or in a container counts as itself.
func shellCalls(t *testing.T, script string) (calls [][]string) {
	t.Helper()
	config := &expand.Config{
		Env:      expand.FuncEnviron(func(name string) string { return map[bool]string{true: "value"}[name != "IFS"] }),
		CmdSubst: func(io.Writer, *syntax.CmdSubst) error { return nil },
	}
	for node := range syntax.Preorder(parseShell(t, script)) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			words := testkit.Must(expand.Fields(config, call.Args...))
			switch {
			case slices.Contains(words, "exec") && slices.Contains(words, "--"):
				words = words[slices.Index(words, "--")+1:]
			case len(words) > 3 && (words[1] == "-u" || words[1] == "exec"):
				words = words[3:]
			}
			calls = append(calls, words)
		}
	}
	return calls
}

var (
	spanOfCommand = regexp.MustCompile(`^corbel(-dataplane)? [a-z-]`)
	spanOfSetting = regexp.MustCompile(`^(--[a-z-]+|CORBEL_[A-Z_]+)`)
	// otherSettings is the pages that name the benchmarks' flags, or settings that are gone.
	otherSettings = []string{"docs/performance.md", "bench/README.md", "CHANGELOG.md"}
)

func TestManualNamesOnlyWhatTheCommandLineHas(t *testing.T) {
	t.Parallel()
	parsers := map[string]*kong.Kong{"corbel": cli.Parser(), "corbel-dataplane": replica.Parser()}
	settings := make(map[string]bool)
	testkit.OK(t, kong.Visit(parsers["corbel"].Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			for _, name := range append([]string{"--" + flag.Name}, flag.Envs...) {
				settings[name] = true
			}
			settings["--no-"+flag.Name] = settings["--no-"+flag.Name] || flag.Tag.Negatable != ""
		}
		return next(nil)
	}))

	parsed, told := 0, make(map[string]bool)
	for name, page := range readManual() {
		var scripts []string
		for _, block := range page.blocks {
			scripts = append(scripts, block.commands)
		}
		for _, span := range page.spans {
			setting := spanOfSetting.FindString(span)
			if told[setting] = true; setting != "" && !settings[setting] && !slices.Contains(otherSettings, name) {
				t.Errorf("%s: there is no %s", name, setting)
			}
			// The parser knows --version only when the process has no other argument.
			if spanOfCommand.MatchString(span) && span != "corbel --version" {
				scripts = append(scripts, span)
			}
		}
		for _, words := range shellCalls(t, strings.Join(scripts, "\n")) {
			if parser := parsers[words[0]]; parser != nil {
				parsed++
				if err := testkit.Must(kong.Trace(parser, words[1:])).Error; err != nil && !errors.Is(err, fs.ErrNotExist) {
					t.Errorf("%s: %s: %v", name, words, err)
				}
			}
		}
	}
	if parsed < 100 {
		t.Errorf("only %d commands were found", parsed)
	}
	for _, flag := range testkit.Must(kong.Trace(parsers["corbel"], []string{"serve"})).Selected().Flags {
		if !told["--"+flag.Name] && !slices.ContainsFunc(flag.Envs, func(name string) bool { return told[name] }) {
			t.Errorf("no page tells of corbel serve --%s", flag.Name)
		}
	}
}
