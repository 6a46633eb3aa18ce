# Lets Maven and Gradle fetch from the mirrors in the operator's own ~/.m2/settings.xml.
client: maven
methods: [GET, HEAD]
registry: https://repo.maven.apache.org/maven2/
downloads: [https://repo1.maven.org/maven2/, https://plugins.gradle.org/m2/, https://plugins-artifacts.gradle.org/]
