name: voice-eval

on:
  pull_request:
  schedule:
    - cron: "30 20 * * *" # 02:00 in India

permissions:
  contents: read

jobs:
  # Runs the changed agent. Your own deployment job gives the address of the pull request's preview.
  preview:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    env:
      PREVIEW_URL: https://pr-${{ github.event.number }}.preview.example.com/chat
      VOICE_EVAL_DIGEST_KEY: ${{ secrets.VOICE_EVAL_DIGEST_KEY }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install -r requirements.txt # which names a wheel or a checkout of this project
      - run: voice-eval run suites/preview.yaml --out out/preview
      - run: voice-eval compare ci/preview-baseline.json out/preview/report.json --out out/comparison
      - if: always()
        run: cat out/preview/summary.md >> "$GITHUB_STEP_SUMMARY"

  # No key and no spending: replays the fixture, and holds the result against the reviewed baseline.
  replay:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install -r requirements.txt
      - run: voice-eval run suites/support.yaml --mock-events ci/fixture.json --out out/candidate
      - run: voice-eval compare ci/baseline.json out/candidate/report.json --out out/comparison
      - if: always()
        run: cat out/candidate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: voice-eval
          path: out

  # The key lives in a protected environment, which pull requests cannot use.
  live:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    environment: voice-eval
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install -r requirements.txt
      - run: voice-eval run suites/support.yaml --out out/nightly
        env:
          SARVAM_API_KEY: ${{ secrets.SARVAM_API_KEY }}
      - if: always()
        run: cat out/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: voice-eval
          path: out
          retention-days: 14
