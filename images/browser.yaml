description: Chromium and fonts, for Playwright and Puppeteer
packages: [chromium, fonts-liberation, fonts-noto-color-emoji]
env:
  CHROME_BIN: /usr/bin/chromium
  PUPPETEER_EXECUTABLE_PATH: /usr/bin/chromium
  PUPPETEER_SKIP_DOWNLOAD: "true"
  PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD: "1"
