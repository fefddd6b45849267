// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	root    = os.DirFS("..")
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
)

// files returns the text of every file with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	all := make(map[string]string)
	require.NoError(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && path.Ext(name) == extension {
			var text []byte
			text, err = fs.ReadFile(root, name)
			all[name] = string(text)
		}
		return err
	}))
	return all
}

func allCode(t *testing.T) string {
	t.Helper()
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(text)
	}
	return strings.ReplaceAll(code.String(), "\t", "")
}

func TestCodeInTheDocsIsCompiledCode(t *testing.T) {
	code, blocks := allCode(t), 0
	for name, page := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			blocks++
			require.True(t, strings.Contains(code, strings.ReplaceAll(block[1], "\t", "")), "%s shows code that no Go file has:\n%s", name, block[1])
		}
	}
	require.Greater(t, blocks, 10)
}

func TestLinksAndTestNamesInTheDocsExist(t *testing.T) {
	code, pages := allCode(t), files(t, ".md")
	for name, page := range pages {
		page = goBlock.ReplaceAllString(page, "")
		for _, test := range regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(page, -1) {
			require.True(t, strings.Contains(code, "func "+test[1]+"("), "%s names %s", name, test[1])
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(page, -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := fs.Stat(root, target)
			require.NoError(t, err, name)
			if link[2] != "" {
				heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(link[2], "-", "[ -]") + "$")
				require.Regexp(t, heading, pages[target], name)
			}
		}
	}
}
