description: A JDK and Maven
packages: [default-jdk-headless, maven, unzip]
env:
  JAVA_HOME: /usr/lib/jvm/default-java
