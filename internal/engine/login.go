package engine

import (
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/mpat-go/mpat/internal/files"
)

// wholePassword matches a complete password, and not the empty or truncated file that a power cut may leave.
var wholePassword = regexp.MustCompile(`^[[:graph:]]{26,}$`)

// storedPassword returns the password in a file, or else a new one.
func storedPassword(path string) string {
	stored, _ := os.ReadFile(path) // there is none before the first run
	if password := strings.TrimSpace(string(stored)); wholePassword.MatchString(password) {
		return password
	}
	return rand.Text()
}

// A Login is the port and password with which outside clients reach a directory's engine through
// the gateway. It is kept from run to run, so that their configuration stays valid. The password
// differs from the engine's own, which would give those clients every right.
type Login struct {
	Port     int // 0 before the first run
	Password string
}

// LoadLogin returns the login that was last saved in a directory, or one with a new password.
func LoadLogin(dir string) Login {
	c := Config{Dir: dir}
	stored, _ := os.ReadFile(c.path("serve-port"))
	port, _ := strconv.Atoi(strings.TrimSpace(string(stored)))
	return Login{Port: port, Password: storedPassword(c.path("serve-password"))}
}

// Save keeps the login in a directory whose engine has been started.
func (l Login) Save(dir string) error {
	c := Config{Dir: dir}
	return errors.Join(replaceFile(c.path("serve-password"), l.Password), replaceFile(c.path("serve-port"), strconv.Itoa(l.Port)))
}

func replaceFile(path, content string) error {
	file, err := files.Create(path)
	if err != nil {
		return err
	}
	if _, err := file.Write([]byte(content)); err != nil {
		return errors.Join(err, file.Abort())
	}
	return errors.Join(file.Commit(), os.Chmod(path, 0o600))
}
