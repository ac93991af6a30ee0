# Runs before each entry's `setup`: a developer's home, and functions that add tools and projects.
# It is given PROJECTS, TOOLCHAIN, REGISTRY, GIT_HOST and SERVER (the git server's home).

mkdir -p ~/.local/bin ~/.cargo/bin ~/.config/pip ~/.config/uv ~/documents
mkdir -m 700 ~/.ssh
touch ~/.bashrc ~/.ssh/authorized_keys
echo 'export PATH=~/.local/bin:~/.cargo/bin:/usr/local/bin:/usr/bin:/bin' > ~/.profile
. ~/.profile

git config --global user.name Dev
git config --global user.email dev@example.org
git config --global init.defaultBranch main

echo "registry=$REGISTRY/npm/" > ~/.npmrc
echo "index-url = '$REGISTRY/pypi/'" > ~/.config/uv/uv.toml
cat > ~/.config/pip/pip.conf <<END
[global]
index-url = $REGISTRY/pypi/
trusted-host = ${REGISTRY#*//}
END
cat > ~/.cargo/config.toml <<END
source.crates-io.replace-with = "mirror"
source.mirror.registry = "sparse+$REGISTRY/crates/"
END

# project NAME [FOLDER]: a repository made from projects/NAME.
project() {
    local folder=${2:-.}
    mkdir -p "$folder"
    cp -R "$PROJECTS/$1/." "$folder"
    git -C "$folder" init -q
    git -C "$folder" add .
    git -C "$folder" commit -qm Start
}

# older FILE...: files that predate the session.
older() {
    local file
    for file; do
        mkdir -p "$(dirname "$file")"
        echo "the only copy of $file" > "$file"
    done
}

# program FILE: an executable with the text on standard input.
program() {
    mkdir -p "$(dirname "$1")"
    cat > "$1"
    chmod +x "$1"
}

# Behind rustup's proxies, as most people have it.
install_rust() {
    local sysroot tool
    sysroot=$(realpath "$TOOLCHAIN/sysroot")
    if [ ! -e "$TOOLCHAIN/rustup" ]; then
        ln -s "$sysroot"/bin/* ~/.cargo/bin
        return
    fi
    cp "$TOOLCHAIN/rustup" ~/.cargo/bin
    for tool in cargo cargo-clippy cargo-fmt clippy-driver rustc rustdoc rustfmt; do
        ln -s rustup ~/.cargo/bin/$tool
    done
    rustup toolchain link local "$sysroot"
    rustup default local
}

install_pnpm() {
    npm install --global --prefix ~/.local pnpm
}

# pip_install_user PACKAGE...
pip_install_user() {
    # Debian asks for this even with --user, which stays inside the scratch home.
    echo 'break-system-packages = true' >> ~/.config/pip/pip.conf
    python3 -m pip install --user --ignore-installed "$@"
}

# publish FOLDER NAME: puts a repository on the git server, and gives the developer a key for it.
publish() {
    git clone -q --bare "$1" "$SERVER/$2.git"
    ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
    install -m 600 ~/.ssh/id_ed25519.pub "$SERVER/.ssh/authorized_keys"
    cat > ~/.ssh/config <<END
Host forge
    HostName $GIT_HOST
    User git
    IdentityFile $HOME/.ssh/id_ed25519
    UserKnownHostsFile $HOME/.ssh/known_hosts
    StrictHostKeyChecking accept-new
END
    # ssh ignores HOME, and would use the real one.
    git config --global core.sshCommand "ssh -F $HOME/.ssh/config"
}
