# Lets Maven and Gradle fetch from the mirrors in the operator's own ~/.m2/settings.xml.
client: maven
methods: [GET, HEAD]
