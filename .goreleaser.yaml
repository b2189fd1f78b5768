# Run by deploy/release, which sets the variables and makes the files in .release/.
version: 2
project_name: corbel
snapshot:
  version_template: "{{ .Env.VERSION }}"

builds:
  - &program
    id: corbel
    main: ./cmd/corbel
    binary: corbel
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64]
    flags: [-trimpath, -buildvcs=true] # --version is Go's own stamp
    ldflags: [-s -w]
    mod_timestamp: "{{ .Env.SOURCE_DATE_EPOCH }}"
  - <<: *program
    id: corbel-dataplane
    main: ./cmd/corbel-dataplane
    binary: corbel-dataplane

archives:
  - wrap_in_directory: true
    files:
      - LICENSE
      - "*.md"
      - docs
      - deploy/{completions,kubernetes,monitoring,nginx,openfga,systemd}/*
      - examples/{*.yaml,datasets/*,harnesses/*}
      - {src: .release/third-party-licenses.gz, strip_parent: true}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: "{{ .Env.MAINTAINER }}"
    section: net
    priority: optional
    description: |-
      multi-tenant access service
      Corbel tells services whether a credential may do something somewhere, from a
      replicated graph of grants. This package has the voter with its command line,
      the replica, and a systemd unit for each.
    dependencies: ["systemd | systemd-standalone-sysusers | systemd-sysusers"]
    recommends: [bubblewrap (>= 0.8), ca-certificates]
    umask: 0o022
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm
      postremove: deploy/debian/postrm
    contents:
      - {src: deploy/systemd/*.service, dst: /lib/systemd/system/}
      - {src: deploy/systemd/sysusers.conf, dst: /usr/lib/sysusers.d/corbel.conf}
      - {src: deploy/systemd/*.yaml, dst: /etc/corbel/, type: config|noreplace}
      - {src: deploy/systemd/*.env, dst: /etc/corbel/, type: config|noreplace, file_info: {mode: 0o600}}
      - {src: deploy/completions/corbel.bash, dst: /usr/share/bash-completion/completions/corbel}
      - {src: corbel, dst: /usr/share/bash-completion/completions/corbel-dataplane, type: symlink, file_info: {mode: 0o777}}
      - {src: deploy/completions/corbel.zsh, dst: /usr/share/zsh/vendor-completions/_corbel}
      - {src: deploy/completions/corbel.fish, dst: /usr/share/fish/vendor_completions.d/corbel.fish}
      - {src: corbel.fish, dst: /usr/share/fish/vendor_completions.d/corbel-dataplane.fish, type: symlink, file_info: {mode: 0o777}}
      - {src: deploy/debian/copyright, dst: /usr/share/doc/corbel/copyright}
      - {src: deploy/debian/lintian-overrides, dst: /usr/share/lintian/overrides/corbel}
      - {src: .release/*.gz, dst: /usr/share/doc/corbel/}
      - {src: "*.md", dst: /usr/share/doc/corbel/}
      - {src: docs, dst: /usr/share/doc/corbel/docs}
      - {src: examples/*.yaml, dst: /usr/share/doc/corbel/examples/}

checksum:
  name_template: SHA256SUMS

release:
  disable: true
